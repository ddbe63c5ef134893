#include "walkers/glibc/chunks.h"

#include "walkers/glibc/arenas.h"
#include "walkers/glibc/boundary.h"
#include "walkers/glibc/pieces.h"

#define TRIES 3
/* Up to this size, a chunk and the next header are read at one time. */
#define MOST_BUFFERED_BYTES (MEMORY_BUFFER_BYTES / 4)
#define MOST_SMALL_CACHED_BYTES 1040U

struct chunk_walk {
	const struct glibc_survey *survey;
	struct memory_view *memory;
	struct glibc_marks *marks;
	struct glibc_pieces *pieces;
	struct glibc_boundary_search boundaries;
	int64_t tries_left; /* each fills the buffer again */

	/* Of the current heap. */
	const struct glibc_heap *heap;
	struct chunk_rules rules;
	struct span top;
	bool checks_links;
	bool may_have_loose_chunks; /* free ones that no list leads to */
};

static bool may_be_chunk_of(const struct chunk_walk *walk, uint64_t address, uint64_t size)
{
	return address % CHUNK_ALIGNMENT == 0 && spans_find(walk->survey->heaps, address) &&
	       chunk_bytes(chunk_size_word(walk->memory, address)) == size;
}

/* Whether it has the link of a fastbin, or the link and a key of a tcache. So may a block that the
 * program has not written to yet. */
static bool may_be_loose(const struct chunk_walk *walk, uint64_t chunk, const uint64_t *words)
{
	uint64_t size = chunk_bytes(words[CHUNK_SIZE]);
	uint64_t next = chunk_reveal(chunk, words[CHUNK_FORWARD]);
	bool may_be_fast = size <= CHUNK_MOST_FAST_BYTES;
	bool may_be_cached = size <= MOST_SMALL_CACHED_BYTES && words[CHUNK_BACK];

	if (!may_be_fast && !may_be_cached)
		return false;
	if (!next || (next % CHUNK_ALIGNMENT == 0 && spans_find(walk->survey->heaps, next) &&
		      !memory_view_has(walk->memory, next)))
		return true;
	return (may_be_fast && (may_be_chunk_of(walk, next, size) ||
				may_be_chunk_of(walk, words[CHUNK_FORWARD], size))) ||
	       (may_be_cached && may_be_chunk_of(walk, next - CHUNK_HEADER, size));
}

/* In a running process a far larger block may by now start where a marked chunk did. A large chunk
 * that is still cached has the key, which is random. */
G_ALWAYS_INLINE static inline void add_used(struct chunk_walk *walk, struct span chunk,
					    const uint64_t *words)
{
	enum chunk_mark mark = glibc_marks_get(walk->marks, chunk.start);
	enum piece_kind kind = PIECE_BLOCK;
	uint64_t size = chunk.end - chunk.start;

	if (G_LIKELY(mark == MARK_NONE)) {
		if (G_UNLIKELY(walk->may_have_loose_chunks) &&
		    may_be_loose(walk, chunk.start, words))
			kind = PIECE_UNREAD;
	} else if (mark == MARK_FAST && size <= CHUNK_MOST_FAST_BYTES) {
		glibc_pieces_add_free(walk->pieces, chunk);
		return;
	} else if (mark == MARK_TCACHE && size <= MOST_SMALL_CACHED_BYTES) {
		glibc_pieces_end_free(walk->pieces);
		return;
	} else if (mark == MARK_CACHED &&
		   (size <= MOST_SMALL_CACHED_BYTES || walk->memory->is_still ||
		    words[CHUNK_BACK] >= ADDRESS_LIMIT)) {
		kind = PIECE_FREE;
	}
	glibc_pieces_add(walk->pieces, kind, glibc_usable_span(chunk));
}

G_ALWAYS_INLINE static inline enum chunk_shape
add_chunk(struct chunk_walk *walk, uint64_t address, const uint64_t *words, const uint64_t *next)
{
	struct span chunk = { address, address + chunk_bytes(words[CHUNK_SIZE]) };
	enum chunk_shape shape = chunk_shape_of(&walk->rules, address, words, next);

	if (shape == CHUNK_IS_USED) {
		add_used(walk, chunk, words);
	} else if (shape == CHUNK_IS_BINNED) {
		if (walk->checks_links && !chunk_is_linked(walk->memory, address, words))
			glibc_pieces_add(walk->pieces, PIECE_UNREAD, glibc_usable_span(chunk));
		else
			glibc_pieces_add_free(walk->pieces, chunk);
	}
	return shape;
}

/* Nearly all chunks take this loop. Returns the first that it leaves to the caller. */
static uint64_t add_buffered_chunks(struct chunk_walk *walk, uint64_t chunk)
{
	const struct span buffered = walk->memory->buffered;
	const uint64_t *buffer = walk->memory->buffer;
	uint64_t end = MIN(buffered.end, walk->rules.end);

	if (chunk < buffered.start)
		return chunk;
	while (chunk + CHUNK_LEAST_BYTES <= end && chunk != walk->top.start &&
	       !glibc_pieces_are_full(walk->pieces)) {
		const uint64_t *words = buffer + (chunk - buffered.start) / sizeof(*buffer);
		uint64_t size = chunk_bytes(words[CHUNK_SIZE]);

		if (size > end - chunk - CHUNK_HEADER ||
		    !chunk_has_next(&walk->rules, chunk, words[CHUNK_SIZE]) ||
		    add_chunk(walk, chunk, words, words + size / sizeof(*words)) >= CHUNK_IS_FENCE)
			break;
		chunk += size;
	}
	return chunk;
}

/* Whether a running process has, since the last header was read, freed the `size` bytes before
 * `end` and joined them to a free chunk before them. `next` is the header at `end`. */
static bool was_just_joined(const struct chunk_walk *walk, uint64_t end, uint64_t size,
			    const uint64_t *next)
{
	uint64_t joined = next[CHUNK_PREVIOUS_SIZE];

	return !walk->memory->is_still && !(next[CHUNK_SIZE] & CHUNK_PREVIOUS_USED) &&
	       joined > size && joined <= end - walk->heap->first_chunk &&
	       glibc_fresh_word(walk->memory, end - joined + CHUNK_SIZE * sizeof(*next)) ==
		       (joined | CHUNK_PREVIOUS_USED);
}

/* Leaves the buffer at this chunk, where the sink will want it. */
static enum chunk_shape add_any_chunk(struct chunk_walk *walk, uint64_t chunk, uint64_t *size)
{
	uint64_t words[CHUNK_WORDS], next[2];

	memcpy(words, memory_view_ahead(walk->memory, chunk, sizeof(words)), sizeof(words));
	*size = chunk_bytes(words[CHUNK_SIZE]);
	if (*size <= MOST_BUFFERED_BYTES)
		memcpy(words, memory_view_ahead(walk->memory, chunk, *size + sizeof(words)),
		       sizeof(words));
	*size = chunk_bytes(words[CHUNK_SIZE]);
	if (!chunk_has_next(&walk->rules, chunk, words[CHUNK_SIZE])) {
		*size = 0;
		return CHUNK_IS_BROKEN;
	}
	if (chunk + *size + sizeof(next) <= walk->memory->buffered.end)
		memory_view_words(walk->memory, chunk + *size, next, G_N_ELEMENTS(next));
	else
		memory_view_read_fresh(walk->memory, chunk + *size, next, sizeof(next));

	enum chunk_shape shape = add_chunk(walk, chunk, words, next);
	if (shape == CHUNK_IS_BROKEN && was_just_joined(walk, chunk + *size, *size, next)) {
		glibc_pieces_add_free(walk->pieces, (struct span){ chunk, chunk + *size });
		return CHUNK_IS_BINNED;
	}
	return shape;
}

/* A running process's top moves both ways. */
static bool is_in_top(struct chunk_walk *walk, uint64_t chunk, bool is_broken)
{
	if (walk->memory->is_still || (chunk != walk->top.start && !is_broken))
		return chunk == walk->top.start;
	walk->top = glibc_arena_top(walk->memory, walk->heap->arena);
	return walk->top.start >= walk->heap->first_chunk && walk->top.start <= chunk;
}

static bool is_lost_top(const struct chunk_walk *walk, uint64_t chunk)
{
	return walk->heap->arena->threads < 0 &&
	       chunk_reaches_end(&walk->rules, chunk, chunk_size_word(walk->memory, chunk));
}

/* The size that the arena leads to is no top's, but a chunk's. Either that is stale, since a thread
 * is cutting the top, or the arena's pointer is wrong and blocks follow. */
static bool is_top_in_doubt(const struct chunk_walk *walk)
{
	uint64_t top = walk->top.start;

	return top && top == walk->top.end && top < walk->rules.end &&
	       chunk_has_next(&walk->rules, top, chunk_size_word(walk->memory, top));
}

/* malloc_trim shortens only a main arena's top, and only if that ends at the break. */
static void end_with_top(struct chunk_walk *walk, uint64_t chunk)
{
	const struct glibc_heap *heap = walk->heap;
	uint64_t end = heap->span.end;

	if (heap->is_break && walk->top.end > chunk + CHUNK_HEADER)
		end = MIN(end, walk->top.end);
	if (is_top_in_doubt(walk) && chunk + CHUNK_HEADER < end)
		glibc_pieces_add(walk->pieces, PIECE_UNREAD,
				 (struct span){ chunk + CHUNK_HEADER, end });
	else
		glibc_pieces_add_top(walk->pieces, (struct span){ chunk, end },
				     heap->is_break && end == heap->span.end
					     ? heap->arena->settings.trim_unit_bytes
					     : 0);
	glibc_pieces_end(walk->pieces, end);
}

/* Returns the next chunk, or the heap's end. */
static uint64_t pass_fence(struct chunk_walk *walk, uint64_t fence)
{
	const struct glibc_heap *heap = walk->heap;
	uint64_t end = MIN(glibc_round_up(fence + CHUNK_HEADER, page_bytes()), heap->span.end);

	if (!heap->is_break) {
		if (end < heap->span.end)
			glibc_pieces_add(walk->pieces, PIECE_FREE,
					 (struct span){ end, heap->span.end });
		return heap->span.end;
	}
	glibc_pieces_end(walk->pieces, end);

	uint64_t next = glibc_boundary_after_gap(&walk->boundaries, heap, end);
	glibc_pieces_begin(walk->pieces, next, heap->arena->number);
	return next;
}

/* `size` is the chunk's, if that made sense. Returns the next sure chunk, or the heap's end. */
static uint64_t pass_damage(struct chunk_walk *walk, uint64_t chunk, uint64_t size)
{
	bool is_next_swapped = spans_find(walk->memory->swapped, chunk + size);
	uint64_t start = chunk + (size && is_next_swapped ? size : CHUNK_ALIGNMENT);
	uint64_t next = glibc_boundary_after_damage(&walk->boundaries, walk->heap, start);
	struct span unread = glibc_usable_span((struct span){ chunk, next });

	unread.end = MIN(unread.end, walk->heap->span.end);
	if (unread.start < unread.end)
		glibc_pieces_add(walk->pieces, PIECE_UNREAD, unread);
	else
		glibc_pieces_end_free(walk->pieces);
	walk->checks_links = walk->memory->is_still;
	return next;
}

static void walk_heap(struct chunk_walk *walk, const struct glibc_heap *heap)
{
	struct memory_view *memory = walk->memory;
	int tries = 0;

	if (!memory->is_still)
		memory_view_forget(memory);
	walk->heap = heap;
	walk->rules = chunk_rules_of(memory, heap);
	walk->top = glibc_arena_top(memory, heap->arena);
	walk->checks_links = memory->is_still && heap->arena->is_locked;
	walk->may_have_loose_chunks =
		heap->arena->threads < 0 || (memory->is_still && heap->arena->may_be_consolidating);
	glibc_pieces_begin(walk->pieces, heap->span.start, heap->arena->number);

	for (uint64_t chunk = heap->first_chunk, size; !memory_view_has_failed(memory);) {
		chunk = add_buffered_chunks(walk, chunk);
		glibc_pieces_flush(walk->pieces);
		if (chunk >= walk->rules.end)
			break;
		if (is_in_top(walk, chunk, tries > 0) || is_lost_top(walk, chunk)) {
			end_with_top(walk, chunk);
			return;
		}

		enum chunk_shape shape = add_any_chunk(walk, chunk, &size);
		if (shape == CHUNK_IS_BROKEN && !memory->is_still && tries++ < TRIES &&
		    memory_view_has(memory, chunk) && !spans_find(memory->swapped, chunk + size) &&
		    walk->tries_left-- > 0) {
			walk->rules = chunk_rules_of(memory, heap);
			memory_view_forget(memory);
			continue;
		}
		tries = 0;
		chunk = shape == CHUNK_IS_BROKEN  ? pass_damage(walk, chunk, size)
			: shape == CHUNK_IS_FENCE ? pass_fence(walk, chunk)
						  : chunk + size;
	}
	glibc_pieces_end(walk->pieces, heap->span.end);
}

/* From 2.43 a tcache may hold a mapped chunk. */
static void add_mapping(struct chunk_walk *walk, const struct glibc_mapping *mapping)
{
	struct heap_sink *sink = walk->pieces->sink;
	enum chunk_mark mark = glibc_marks_get(walk->marks, mapping->block.start - CHUNK_HEADER);

	sink->area(sink, mapping->span, 0);
	sink->piece(sink, mark == MARK_CACHED ? PIECE_FREE : PIECE_BLOCK, mapping->block);
}

void glibc_chunks_walk(const struct glibc_survey *survey, struct glibc_marks *marks,
		       struct heap_sink *sink)
{
	g_autofree struct glibc_pieces *pieces = g_new0(struct glibc_pieces, 1);
	struct chunk_walk walk = {
		survey,
		survey->memory,
		marks,
		pieces,
		glibc_boundary_search_of(survey->memory),
		.tries_left =
			64 + (int64_t)(spans_bytes(survey->memory->runs) / MEMORY_BUFFER_BYTES),
	};
	guint heaps_done = 0;

	pieces->sink = sink;
	FOR_EACH(const struct glibc_mapping, mapping, survey->mappings) {
		for (size_t due = spans_from(survey->heaps, mapping->span.start); heaps_done < due;)
			walk_heap(&walk,
				  &g_array_index(survey->heaps, struct glibc_heap, heaps_done++));
		add_mapping(&walk, mapping);
	}
	while (heaps_done < survey->heaps->len)
		walk_heap(&walk, &g_array_index(survey->heaps, struct glibc_heap, heaps_done++));
}
