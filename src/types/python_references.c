#include "types/python_references.h"

#include "memory/live_memory.h"

#define WORD_BYTES sizeof(uint64_t)
#define WINDOW_WORDS 2048
#define LINK_WORDS 2
#define MOST_HEADER_WORDS 4
#define HEAD_WORDS (PYTHON_HEAD_BYTES / WORD_BYTES)
#define MOST_VALUES_WORDS (1 + UINT8_MAX)

enum {
	OBJECT_CLASS = 1,
	OBJECT_SIZE = 2,
	WEAKREF_REFERENT = 2,
	WEAKREF_PREVIOUS = 5,
	WEAKREF_NEXT = 6,
	DEQUE_SPARES = 10, /* from 3.11: blocks that it keeps for later, full of stale items */
	DEQUE_SPARES_END = 26,
};

/* A block's words from `at` on, as they are given to a sink in rising order. */
struct word_cursor {
	struct memory_view *memory;
	struct reference_sink *sink;
	uint64_t at;
	uint64_t end;
	uint64_t *window; /* WINDOW_WORDS to read them into anew, or NULL for the view's buffer */
};

static uint64_t words_left(const struct word_cursor *cursor)
{
	return (cursor->end - cursor->at) / WORD_BYTES;
}

static void skip(struct word_cursor *cursor, uint64_t count)
{
	cursor->at += MIN(count, words_left(cursor)) * WORD_BYTES;
}

static const uint64_t *words_at(struct word_cursor *cursor, uint64_t address, size_t count)
{
	if (!cursor->window)
		return memory_view_ahead(cursor->memory, address, count * WORD_BYTES);
	live_memory_read_anew(cursor->memory, address, cursor->window, count * WORD_BYTES);
	return cursor->window;
}

static const uint64_t *peek(struct word_cursor *cursor, size_t count)
{
	return words_at(cursor, cursor->at, count);
}

static void give(struct word_cursor *cursor, uint64_t count, bool are_sure)
{
	if (cursor->window && !are_sure) {
		skip(cursor, count);
		return;
	}
	for (count = MIN(count, words_left(cursor)); count;) {
		size_t part = MIN(count, WINDOW_WORDS);
		cursor->sink->words(cursor->sink, peek(cursor, part), part, are_sure);
		cursor->at += part * WORD_BYTES;
		count -= part;
	}
}

/* In a running process a container may have moved its items since the walk. They would then seem
 * to have no holder, so what the table lacks of the new part is read as the container's own. */
static void give_moved_part(struct python_heap *heap, struct python_part part, bool is_newer,
			    struct reference_sink *sink)
{
	uint64_t words[WINDOW_WORDS], start = part.address, count = part.count;
	uint32_t block = is_newer ? NO_BLOCK : block_table_find(heap->table, part.address);

	if (part.role == ROLE_KEYS) {
		bool is_in_table =
			block != NO_BLOCK && heap->blocks[block].role == ROLE_KEYS &&
			block_bytes(&heap->table->blocks[block]) / WORD_BYTES >= 2 * count;
		if (!count || is_in_table)
			return;
		live_memory_read_anew(heap->memory, part.address, words,
				      KEYS_HEADER_WORDS * WORD_BYTES);
		struct python_entries entries = python_entries_of(words, part.address, heap->minor);
		start = entries.address;
		count = entries.count * entries.words_each;
	}

	uint64_t end = start + MIN(count, heap->spare_words) * WORD_BYTES;
	if (block != NO_BLOCK && heap->blocks[block].role == part.role)
		start = MAX(start, block_span(&heap->table->blocks[block]).end);
	for (; start < end && end - start >= WORD_BYTES; start += count * WORD_BYTES) {
		count = MIN((end - start) / WORD_BYTES, WINDOW_WORDS);
		heap->spare_words -= count;
		live_memory_read_anew(heap->memory, start, words, count * WORD_BYTES);
		sink->words(sink, words, count, true);
	}
}

/* How many of its fields are in use. Text and digits have no pointers. */
static uint64_t fields_in_use(const struct python_object *object, size_t field_count, int minor)
{
	const struct python_class *class = object->class;

	if (class->shape == PY_SHAPE_STR && field_count > STR_STATE &&
	    object->fields[STR_STATE] & STR_IS_COMPACT)
		return object->fields[STR_STATE] & STR_IS_ASCII ? 0 : minor >= 12 ? 7 : 9;
	if (class->shape == PY_SHAPE_TUPLE && field_count > OBJECT_SIZE)
		return class->field_count + (uint32_t)object->fields[OBJECT_SIZE];
	return class->item_bytes == WORD_BYTES ? UINT32_MAX : class->field_count;
}

/* They begin with four bytes: their capacity, their number, whether they are inside an object, and
 * whether they are still its attributes. */
static void give_sized_values(struct word_cursor *cursor, bool are_inline)
{
	uint64_t header = words_left(cursor) ? *peek(cursor, 1) : 0;

	skip(cursor, 1);
	give(cursor, (uint8_t)header, !are_inline || (uint8_t)(header >> 24));
}

/* Up to 3.10 the dict has their number. In the next two versions a byte before them has, and some
 * between them may be missing. */
static void give_values(struct word_cursor *cursor, uint64_t count, int minor)
{
	if (minor >= 13) {
		give_sized_values(cursor, false);
		return;
	}
	if (minor >= 11) {
		size_t room = MIN(words_left(cursor), UINT8_MAX);
		const uint64_t *words = words_at(cursor, cursor->at - WORD_BYTES, 1 + room);
		count = 0;
		for (uint8_t left = words[0] >> 48; left && count < room;)
			left -= words[++count] != 0;
	}
	give(cursor, count, true);
}

/* From 3.13 they may be inside an object, which gives them itself. */
static void give_moved_values(struct python_heap *heap, struct python_part part, bool is_newer,
			      struct reference_sink *sink)
{
	uint32_t block = is_newer ? NO_BLOCK : block_table_find(heap->table, part.address);
	enum python_role role = block == NO_BLOCK ? ROLE_NONE : heap->blocks[block].role;
	if (role == ROLE_VALUES || (role == ROLE_OBJECT && heap->minor >= 13))
		return;

	uint64_t window[WINDOW_WORDS];
	struct word_cursor cursor = { heap->memory, sink, part.address,
				      part.address + MOST_VALUES_WORDS * WORD_BYTES, window };
	give_values(&cursor, part.count, heap->minor);
}

static bool give_header(struct word_cursor *cursor, const struct python_object *object)
{
	const struct python_class *class = object->class;
	int count = (int)(class->header_bytes / WORD_BYTES);
	int links = class->is_collected ? LINK_WORDS : 0;

	for (int field = -count; field < -links; field++) {
		if (field != class->weak_list_field)
			cursor->sink->words(cursor->sink, &object->fields[field], 1, true);
	}
	return links && object->fields[-LINK_WORDS];
}

/* The cursor has all of its block. */
static bool give_object(struct python_heap *heap, struct python_object object, size_t field_count,
			struct word_cursor *cursor)
{
	const struct span span = { cursor->at, cursor->end };
	const struct python_class *class = object.class;
	struct python_part part = python_main_part(&object, field_count);
	struct python_part values = python_values_part(&object, field_count, heap->minor);
	uint64_t in_use = fields_in_use(&object, field_count, heap->minor), done = OBJECT_CLASS;
	bool is_listed = give_header(cursor, &object);
	bool has_data = class->is_static && (class->shape == PY_SHAPE_STR ||
					     (class->item_bytes && class->item_bytes < WORD_BYTES));

	skip(cursor, object.offset / WORD_BYTES + done);
	if (class->shape == PY_SHAPE_WEAKREF) {
		give(cursor, WEAKREF_REFERENT - done, true);
		skip(cursor, 1);
		give(cursor, WEAKREF_PREVIOUS - WEAKREF_REFERENT - 1, true);
		skip(cursor, LINK_WORDS);
		done = WEAKREF_NEXT + 1;
	}
	/* The cache's dict has every entry. One stray pointer into their ring would share all. */
	if (class->shape == PY_SHAPE_CACHE_LINK) {
		give(cursor, 1, true);
		give(cursor, LINK_WORDS, false);
		done += 1 + LINK_WORDS;
	}
	if (class->shape == PY_SHAPE_DEQUE && heap->minor >= 11) {
		give(cursor, DEQUE_SPARES - done, true);
		give(cursor, DEQUE_SPARES_END - DEQUE_SPARES, false);
		done = DEQUE_SPARES_END;
	}
	if (class->weak_list_field >= (int64_t)done && (uint64_t) class->weak_list_field < in_use) {
		give(cursor, class->weak_list_field - done, true);
		skip(cursor, 1);
		done = class->weak_list_field + 1ULL;
	}
	give(cursor, in_use - MIN(done, in_use), true);
	if (class->has_inline_values)
		give_sized_values(cursor, true);
	if (!has_data)
		give(cursor, UINT64_MAX, false);
	if (heap->memory->is_core)
		return is_listed;
	if (part.address && part.address - span.start >= span.end - span.start)
		give_moved_part(heap, part, cursor->window && !values.address, cursor->sink);
	if (values.address)
		give_moved_values(heap, values, cursor->window, cursor->sink);
	return is_listed;
}

static void give_keys(struct word_cursor *cursor, int minor)
{
	if (words_left(cursor) < KEYS_HEADER_WORDS)
		return;

	struct python_entries entries =
		python_entries_of(peek(cursor, KEYS_HEADER_WORDS), cursor->at, minor);
	skip(cursor, (entries.address - cursor->at) / WORD_BYTES);
	give(cursor, entries.count * entries.words_each, true);
}

/* The link onwards from its last block is not kept up to date. */
static void give_deque(struct word_cursor *cursor, uint32_t range)
{
	uint32_t first = range >> DEQUE_FIRST_SHIFT, end = MAX((uint8_t)range, first);

	give(cursor, 1 + first, false);
	give(cursor, end - first, true);
	give(cursor, DEQUE_ITEMS - end, false);
	give(cursor, 1, !(range & DEQUE_IS_LAST));
}

/* The view has only the pages that were resident as the look began. */
static bool ends_in_newer_page(const struct memory_view *memory, struct span block)
{
	return !memory->is_core && !memory_view_has(memory, block.end - 1);
}

bool python_references_of(struct python_heap *heap, uint32_t block, struct reference_sink *sink)
{
	struct span span = block_span(&heap->table->blocks[block]);
	struct word_cursor cursor = { heap->memory, sink, span.start, span.end, NULL };
	enum python_role role = heap->blocks[block].role;
	uint64_t window[WINDOW_WORDS];

	if (role == ROLE_LEAF)
		return false;
	if (ends_in_newer_page(heap->memory, span))
		cursor.window = window;
	if (role == ROLE_OBJECT && cursor.window) {
		python_references_at(heap, span.start + heap->blocks[block].first_word * WORD_BYTES,
				     sink);
		return false;
	}
	if (role == ROLE_OBJECT) {
		struct python_object object;
		size_t field_count = python_heap_object(heap, block, &object);

		if (!field_count)
			heap->blocks[block] = (struct python_block){ ROLE_NONE, 0 };
		return field_count && give_object(heap, object, field_count, &cursor);
	}
	skip(&cursor, heap->blocks[block].first_word);
	if (role == ROLE_KEYS)
		give_keys(&cursor, heap->minor);
	else if (role == ROLE_VALUES)
		give_values(&cursor, heap->counts[block], heap->minor);
	else if (role == ROLE_DEQUE)
		give_deque(&cursor, heap->counts[block]);
	else
		give(&cursor, heap->counts[block], true);
	return false;
}

static bool read_object(struct python_heap *heap, uint64_t address,
			uint64_t head[MOST_HEADER_WORDS + HEAD_WORDS], struct python_object *out)
{
	live_memory_read_anew(heap->memory, address - MOST_HEADER_WORDS * WORD_BYTES, head,
			      (MOST_HEADER_WORDS + HEAD_WORDS) * WORD_BYTES);
	for (unsigned header = 0; header <= MOST_HEADER_WORDS; header += LINK_WORDS) {
		if (python_object_in(heap->classes, head + MOST_HEADER_WORDS - header,
				     (header + OBJECT_SIZE) * WORD_BYTES, out) &&
		    out->offset == header * WORD_BYTES)
			return true;
	}
	return false;
}

static struct python_glimpse glimpse_of(const struct python_object *object)
{
	return (struct python_glimpse){ object->class, python_main_part(object, HEAD_WORDS).count };
}

struct python_glimpse python_glimpse_at(struct python_heap *heap, uint64_t address)
{
	uint64_t head[MOST_HEADER_WORDS + HEAD_WORDS];
	struct python_object object;

	return read_object(heap, address, head, &object) ? glimpse_of(&object)
							 : (struct python_glimpse){ 0 };
}

/* With no block to end it, only its class says how long it is. */
struct python_glimpse python_references_at(struct python_heap *heap, uint64_t address,
					   struct reference_sink *sink)
{
	uint64_t head[MOST_HEADER_WORDS + HEAD_WORDS], window[WINDOW_WORDS];
	struct python_object object;
	if (!read_object(heap, address, head, &object))
		return (struct python_glimpse){ 0 };

	const struct python_class *class = object.class;
	if (class->leaf_type)
		return glimpse_of(&object);

	uint64_t count = class->shape == PY_SHAPE_TUPLE
				 ? fields_in_use(&object, HEAD_WORDS, heap->minor)
				 : class->field_count;
	count = MIN(count, heap->spare_words);
	heap->spare_words -= count;
	count += class->has_inline_values ? MOST_VALUES_WORDS : 0;

	struct word_cursor cursor = { heap->memory, sink, address - object.offset,
				      address + count * WORD_BYTES, window };
	give_object(heap, object, HEAD_WORDS, &cursor);
	return glimpse_of(&object);
}
