#include "walkers/jemalloc/jemalloc.h"

#include "walkers/jemalloc/arenas.h"
#include "walkers/jemalloc/bases.h"
#include "walkers/jemalloc/cache_search.h"
#include "walkers/jemalloc/extent_reader.h"

/* Turns one jemalloc's extents into pieces. */
struct extent_teller {
	struct heap_sink *sink;
	const struct jemalloc_layout *layout;
	bool is_padded;
	const GArray *marks;
	size_t next_mark;
	uint64_t next_marked; /* that mark's address */
};

static void seek_mark(struct extent_teller *teller, size_t index)
{
	teller->next_mark = index;
	teller->next_marked =
		index < teller->marks->len
			? g_array_index(teller->marks, struct cache_mark, index).address
			: UINT64_MAX;
}

/* What the caches say of a block that its extent counts as live. Blocks must rise. A stack that was
 * read at another moment than the extent can name what is now a block of another class. */
static enum cache_mark_kind mark_of(struct extent_teller *teller, struct span block,
				    uint8_t size_class)
{
	enum cache_mark_kind kind = MARK_NONE;

	for (; teller->next_marked < block.end; seek_mark(teller, teller->next_mark + 1)) {
		const struct cache_mark *mark =
			&g_array_index(teller->marks, struct cache_mark, teller->next_mark);
		bool applies = mark->kind == MARK_STACKS ? mark->address >= block.start
							 : mark->address == block.start &&
								   mark->size_class == size_class;
		if (applies)
			kind = MAX(kind, mark->kind);
	}
	return kind;
}

static void tell_block(struct extent_teller *teller, struct span block, uint8_t size_class)
{
	static const enum piece_kind kinds[] = {
		[MARK_NONE] = PIECE_BLOCK,
		[MARK_CACHED] = PIECE_FREE,
		[MARK_DOUBTFUL] = PIECE_UNREAD,
	};
	enum cache_mark_kind mark = mark_of(teller, block, size_class);

	if (mark != MARK_STACKS)
		teller->sink->piece(teller->sink, kinds[mark], block);
}

static void tell_free(struct extent_teller *teller, uint64_t start, uint64_t end)
{
	if (start < end)
		teller->sink->piece(teller->sink, PIECE_FREE, (struct span){ start, end });
}

static void tell_slab(struct extent_teller *teller, const struct jemalloc_extent *slab)
{
	uint64_t bytes = teller->layout->class_bytes[slab->size_class];
	uint64_t count = (slab->span.end - slab->span.start) / bytes, told = slab->span.start;

	for (uint64_t first = 0; first < count; first += 64) {
		uint64_t live = ~slab->free_bits[first / 64];

		if (count - first < 64)
			live %= UINT64_C(1) << (count - first);
		for (; live; live &= live - 1) {
			uint64_t start = slab->span.start + (first + __builtin_ctzll(live)) * bytes;

			tell_free(teller, told, start);
			told = start + bytes;
			tell_block(teller, (struct span){ start, told }, slab->size_class);
		}
	}
	tell_free(teller, told, slab->span.start + count * bytes);
}

static void tell_extent(struct extent_teller *teller, const struct jemalloc_extent *extent)
{
	switch ((enum jemalloc_extent_kind)extent->kind) {
	case EXTENT_SLAB:
		tell_slab(teller, extent);
		break;
	case EXTENT_LARGE:
		tell_block(teller, jemalloc_large_block(teller->layout, extent, teller->is_padded),
			   extent->size_class);
		break;
	case EXTENT_IN_TRANSIT:
		teller->sink->piece(teller->sink, PIECE_FREE, extent->span);
		break;
	case EXTENT_UNUSED:
		teller->sink->piece(teller->sink, PIECE_RETURNABLE, extent->span);
		break;
	case EXTENT_UNREAD:
		teller->sink->piece(teller->sink, PIECE_UNREAD, extent->span);
		break;
	}
}

/* Extents of one arena that touch make one area. */
static void tell_batch(struct extent_teller *teller, const GArray *batch)
{
	const struct jemalloc_extent *extents = (const void *)batch->data;

	for (size_t i = 0; i < batch->len && !teller->is_padded; i++)
		teller->is_padded = jemalloc_extent_shows_padding(teller->layout, &extents[i]);
	for (size_t first = 0, next; first < batch->len; first = next) {
		struct span area = extents[first].span;

		for (next = first + 1; next < batch->len && extents[next].span.start == area.end &&
				       extents[next].arena == extents[first].arena;
		     next++)
			area.end = extents[next].span.end;
		teller->sink->area(teller->sink, area, extents[first].arena);
		for (size_t i = first; i < next; i++)
			tell_extent(teller, &extents[i]);
	}
}

static void tell_tree(const struct memory_view *memory, const GArray *bases,
		      const struct jemalloc_tree *tree, const GArray *marks, struct heap_sink *sink)
{
	AUTO(extent_reader_free)
	struct extent_reader *reader = extent_reader_new(memory, bases, tree);
	struct extent_teller teller = { sink, &tree->layout, .marks = marks };

	seek_mark(&teller, 0);
	for (const GArray *batch; (batch = extent_reader_next(reader));)
		tell_batch(&teller, batch);
}

/* It comes first, and jemalloc takes its memory from no other allocator, so nothing is claimed. */
bool jemalloc_walk(struct memory_view *memory, const GArray *claimed G_GNUC_UNUSED,
		   struct heap_sink *sink)
{
	g_autoptr(GArray) bases = jemalloc_bases_find(memory);
	if (!bases->len)
		return false;
	g_autoptr(GArray) pointers = ARRAY_OF(uint64_t);
	g_autoptr(GArray) trees = jemalloc_trees_find(memory, bases, pointers);
	if (!trees->len)
		return false;
	g_autoptr(GArray) arenas = jemalloc_arenas_find(memory, bases, pointers);

	jemalloc_arenas_tell(arenas, sink);
	FOR_EACH(const struct jemalloc_base, base, bases)
		sink->area(sink, base->span, base->arena);
	FOR_EACH(const struct jemalloc_tree, tree, trees) {
		sink->area(sink, tree->root, 0);
		memory_view_forget(memory);
		g_autoptr(GArray) marks =
			jemalloc_marks_find(memory, bases, arenas, pointers, tree);
		tell_tree(memory, bases, tree, marks, sink);
	}
	return true;
}
