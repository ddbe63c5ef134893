#include "types/python_references.h"

#include "memory/live_memory.h"

#define WORD_BYTES sizeof(uint64_t)
#define WINDOW_WORDS 2048
#define LINK_WORDS 2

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
};

static uint64_t words_left(const struct word_cursor *cursor)
{
	return (cursor->end - cursor->at) / WORD_BYTES;
}

static void skip(struct word_cursor *cursor, uint64_t count)
{
	cursor->at += MIN(count, words_left(cursor)) * WORD_BYTES;
}

static const uint64_t *peek(struct word_cursor *cursor, size_t count)
{
	return memory_view_ahead(cursor->memory, cursor->at, count * WORD_BYTES);
}

static void give(struct word_cursor *cursor, uint64_t count, bool are_sure)
{
	for (count = MIN(count, words_left(cursor)); count;) {
		size_t part = MIN(count, WINDOW_WORDS);
		cursor->sink->words(cursor->sink, peek(cursor, part), part, are_sure);
		cursor->at += part * WORD_BYTES;
		count -= part;
	}
}

/* In a running process a container may have moved its items since the walk. They would then seem
 * to have no holder, so what the table lacks of the new part is read as the container's own. */
static void give_moved_part(struct python_heap *heap, struct python_part part,
			    struct reference_sink *sink)
{
	uint64_t words[WINDOW_WORDS], start = part.address, count = part.count;
	uint32_t block = block_table_find(heap->table, part.address);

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

static bool give_object(struct python_heap *heap, uint32_t block, struct word_cursor *cursor)
{
	struct python_object object;
	size_t field_count = python_heap_object(heap, block, &object);
	if (!field_count)
		return false;

	const struct python_class *class = object.class;
	struct python_part part = python_main_part(&object, field_count);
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
	if (part.address && !heap->memory->is_core &&
	    part.address - block_address(&heap->table->blocks[block]) >=
		    block_bytes(&heap->table->blocks[block]))
		give_moved_part(heap, part, cursor->sink);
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
		const uint64_t *words = memory_view_ahead(cursor->memory, cursor->at - WORD_BYTES,
							  (1 + room) * WORD_BYTES);
		count = 0;
		for (uint8_t left = words[0] >> 48; left && count < room;)
			left -= words[++count] != 0;
	}
	give(cursor, count, true);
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

bool python_references_of(struct python_heap *heap, uint32_t block, struct reference_sink *sink)
{
	struct span span = block_span(&heap->table->blocks[block]);
	struct word_cursor cursor = { heap->memory, sink, span.start, span.end };
	enum python_role role = heap->blocks[block].role;

	if (role == ROLE_LEAF)
		return false;
	if (role == ROLE_OBJECT)
		return give_object(heap, block, &cursor);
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
