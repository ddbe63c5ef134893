#include "types/python_newer.h"

#include "types/python_references.h"

#define MOST_OBJECTS 500000
#define MOST_OBJECT_OFFSET 64

struct search {
	struct reference_sink sink;
	struct python_newer *newer;
	GArray *blocks;
	GArray *pending; /* uint64_t */
	GHashTable *seen;
};

struct python_newer python_newer_begin(struct python_heap *heap,
				       const struct python_globals *globals)
{
	struct python_newer newer = { heap, g_hash_table_new(NULL, NULL), MOST_OBJECTS, false };

	FOR_EACH(const struct python_global, global, globals->variables) {
		if (global->block == NO_BLOCK)
			g_hash_table_insert(newer.named, GSIZE_TO_POINTER(global->value),
					    (void *)global);
	}
	return newer;
}

void python_newer_end(struct python_newer *newer)
{
	g_hash_table_unref(newer->named);
}

static uint64_t offset_in(const struct python_heap *heap, uint64_t word, uint32_t block)
{
	return word - block_address(&heap->table->blocks[block]);
}

/* It may have taken the place of a block of another kind. */
bool python_newer_may_be(const struct python_heap *heap, uint64_t word, uint32_t block)
{
	if (heap->memory->is_core)
		return false;
	if (block != NO_BLOCK &&
	    (offset_in(heap, word, block) > MOST_OBJECT_OFFSET ||
	     python_is_reference(heap->blocks[block], offset_in(heap, word, block))))
		return false;
	return python_may_be_on_heap(heap->classes, word);
}

static uint64_t value_now(const struct python_heap *heap, const struct python_global *global)
{
	uint64_t pair[2];

	memory_view_read_fresh(heap->memory, global->entry, pair, sizeof(pair));
	return pair[0] == global->name ? pair[1] : 0;
}

static bool is_named(const struct python_newer *newer, uint64_t address)
{
	const struct python_global *global =
		g_hash_table_lookup(newer->named, GSIZE_TO_POINTER(address));

	return global && value_now(newer->heap, global) == address;
}

static void see_words(struct reference_sink *sink, const uint64_t *words, size_t count,
		      bool are_sure)
{
	struct search *search = (struct search *)sink;
	const struct python_heap *heap = search->newer->heap;

	for (size_t i = 0; are_sure && i < count; i++) {
		uint32_t block = block_table_find(heap->table, words[i]);
		void *key = GSIZE_TO_POINTER(words[i]);

		if (block != NO_BLOCK &&
		    python_is_reference(heap->blocks[block], offset_in(heap, words[i], block)))
			g_array_append_val(search->blocks, block);
		else if (!python_newer_may_be(heap, words[i], block) ||
			 is_named(search->newer, words[i]))
			continue;
		else if (!search->newer->spare_objects)
			search->newer->has_lost_track = true;
		else if (g_hash_table_add(search->seen, key)) {
			search->newer->spare_objects--;
			g_array_append_val(search->pending, words[i]);
		}
	}
}

static struct search search_begin(struct python_newer *newer, GArray *blocks)
{
	return (struct search){
		{ see_words }, newer, blocks, ARRAY_OF(uint64_t), g_hash_table_new(NULL, NULL)
	};
}

static void search_finish(struct search *search)
{
	struct python_heap *heap = search->newer->heap;

	for (guint i = 0; i < search->pending->len && !memory_view_has_failed(heap->memory); i++)
		python_references_at(heap, g_array_index(search->pending, uint64_t, i),
				     &search->sink);
	search->newer->has_lost_track |= !heap->spare_words;
	g_array_unref(search->pending);
	g_hash_table_unref(search->seen);
}

void python_newer_follow(struct python_newer *newer, uint64_t address, GArray *blocks)
{
	struct search search = search_begin(newer, blocks);

	see_words(&search.sink, &address, 1, true);
	search_finish(&search);
}

/* False if the object went before it had been read. It is read even if the table has a block there,
 * which may have been another object. */
static bool try_global(struct python_newer *newer, struct python_global *global)
{
	struct python_heap *heap = newer->heap;
	uint64_t value = value_now(heap, global);
	if (!python_may_be_on_heap(heap->classes, value))
		return true;

	struct search search = search_begin(newer, global->later_blocks);
	guint known = global->later_blocks->len;
	struct python_glimpse before = python_references_at(heap, value, &search.sink);
	struct python_glimpse after = python_glimpse_at(heap, value);
	bool has_lasted =
		before.class && before.class == after.class && before.count == after.count;
	uint32_t block = python_heap_block_at(heap, value, ROLE_OBJECT);

	if (!has_lasted) {
		g_array_set_size(global->later_blocks, known);
		g_array_set_size(search.pending, 0);
	} else if (block != NO_BLOCK) {
		g_array_append_val(global->later_blocks, block);
	}
	search_finish(&search);
	/* One that stays, but whose class cannot be read, has not been lost. */
	return has_lasted || (!before.class && !after.class && value_now(heap, global) == value);
}

bool python_newer_follow_global(struct python_newer *newer, struct python_global *global,
				unsigned tries)
{
	global->later_blocks = global->later_blocks ?: ARRAY_OF(uint32_t);
	for (unsigned i = 0; i < tries && newer->spare_objects; i++) {
		newer->spare_objects--;
		if (try_global(newer, global))
			return true;
	}
	return false;
}
