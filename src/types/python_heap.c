#include "types/python_heap.h"

#include "heap/large_array.h"

#define MOST_FIRST_WORD 31
#define MOST_TABLE_SHIFT 40
#define CHECK_EVERY_BLOCKS 16384

/* Fields of the built-in objects, which are the same in all supported versions. */
enum {
	OBJECT_SIZE = 2,
	LIST_ITEMS = 3,
	DICT_VALUES = 5,
	SET_MASK = 4,
	SET_TABLE = 5,
	DEQUE_LEFT_BLOCK = 3,
	DEQUE_RIGHT_BLOCK = 4,
	DEQUE_LEFT_INDEX = 5,
	DEQUE_RIGHT_INDEX = 6,
	VALUES_OF_3_11 = -4,
	VALUES_OF_3_12 = -3, /* less 1; an even word there is a dict */
};

static const char *const part_names[] = {
	[PY_SHAPE_LIST] = "items",  [PY_SHAPE_DICT] = "table",	[PY_SHAPE_SET] = "table",
	[PY_SHAPE_DEQUE] = "items", [PY_SHAPE_BUFFER] = "data",
};

struct python_part python_main_part(const struct python_object *object, size_t field_count)
{
	const uint64_t *fields = object->fields;
	enum python_shape shape = object->class->shape;

	if (shape == PY_SHAPE_LIST && field_count > LIST_ITEMS)
		return (struct python_part){ fields[LIST_ITEMS], ROLE_ITEMS, fields[OBJECT_SIZE] };
	if (shape == PY_SHAPE_DICT && field_count > DICT_VALUES)
		return (struct python_part){ fields[DICT_KEYS_FIELD], ROLE_KEYS,
					     fields[OBJECT_SIZE] };
	if (shape == PY_SHAPE_SET && field_count > SET_TABLE)
		return (struct python_part){ fields[SET_TABLE], ROLE_ITEMS,
					     2 * (fields[SET_MASK] + 1) };
	return (struct python_part){ 0 };
}

struct python_part python_values_part(const struct python_object *object, size_t field_count,
				      int minor)
{
	const struct python_class *class = object->class;
	const uint64_t *fields = object->fields;
	bool is_managed = class->has_managed_dict && class->is_collected;

	if (class->shape == PY_SHAPE_DICT && field_count > DICT_VALUES && fields[DICT_VALUES])
		return (struct python_part){ fields[DICT_VALUES], ROLE_VALUES,
					     fields[OBJECT_SIZE] };
	if (is_managed && minor == 11)
		return (struct python_part){ fields[VALUES_OF_3_11], ROLE_VALUES, 0 };
	if (is_managed && minor == 12 && fields[VALUES_OF_3_12] & 1)
		return (struct python_part){ fields[VALUES_OF_3_12] + 1, ROLE_VALUES, 0 };
	return (struct python_part){ 0 };
}

/* An array of indexes comes between the header and the entries. From 3.11 an entry has no hash if
 * all keys are strings. */
struct python_entries python_entries_of(const uint64_t header[KEYS_HEADER_WORDS], uint64_t address,
					int minor)
{
	if (minor >= 11) {
		uint8_t index_shift = header[1] >> 8, kind = header[1] >> 16;
		uint64_t index_bytes = 1ULL << MIN(index_shift, MOST_TABLE_SHIFT);
		return (struct python_entries){ address + 4 * sizeof(uint64_t) + index_bytes,
						MIN(header[3], index_bytes), kind ? 2 : 3 };
	}

	uint64_t size = MIN(header[1], 1ULL << MOST_TABLE_SHIFT);
	uint64_t width = size <= UINT8_MAX    ? 1
			 : size <= UINT16_MAX ? 2
			 : size <= UINT32_MAX ? 4
					      : 8;
	return (struct python_entries){ address + 5 * sizeof(uint64_t) + size * width,
					MIN(header[4], size), 3 };
}

size_t python_heap_object(struct python_heap *heap, uint32_t block, struct python_object *out)
{
	struct span span = block_span(&heap->table->blocks[block]);
	size_t bytes = MIN(span.end - span.start, PYTHON_HEAD_BYTES);

	if (!python_object_in(heap->classes, memory_view_ahead(heap->memory, span.start, bytes),
			      bytes, out))
		return 0;
	return (bytes - out->offset) / sizeof(uint64_t);
}

uint32_t python_heap_block_at(struct python_heap *heap, uint64_t address, enum python_role role)
{
	uint32_t block = block_table_find(heap->table, address);

	if (block == NO_BLOCK ||
	    (role == ROLE_OBJECT ? !python_heap_has_object(heap, block)
				 : heap->blocks[block].role != role) ||
	    address - block_address(&heap->table->blocks[block]) !=
		    heap->blocks[block].first_word * sizeof(uint64_t))
		return NO_BLOCK;
	return block;
}

struct part_search {
	struct refinement refinement;
	struct python_heap *heap;
	uint32_t owner;
};

static uint16_t type_of_part(struct part_search *search, const struct python_class *class,
			     uint16_t *known, const char *word)
{
	struct type_registry *types = search->refinement.types;

	if (!*known) {
		g_autofree char *name = g_strjoin(" ", types->types[class->type].name, word, NULL);
		*known = type_registry_add(
			types, (struct block_type){ name, TYPE_CONTAINER, .evidence = BY_LINKS });
	}
	return *known;
}

/* Values have a prefix, and under a debug allocator every block has. */
static uint32_t block_of_part(struct part_search *search, uint64_t address)
{
	uint32_t block = address && address % sizeof(uint64_t) == 0
				 ? block_table_find(search->heap->table, address)
				 : NO_BLOCK;

	if (block == NO_BLOCK || block == search->owner ||
	    address - start_of_block(&search->refinement, block) >
		    MOST_FIRST_WORD * sizeof(uint64_t))
		return NO_BLOCK;
	return block;
}

/* An owner is better evidence than a block's own words: a list of classes can pass for an object.
 */
static void claim(struct part_search *search, uint32_t block, struct python_part part,
		  uint16_t type)
{
	struct python_heap *heap = search->heap;
	uint64_t offset = part.address - start_of_block(&search->refinement, block);

	heap->blocks[block] = (struct python_block){ part.role, offset / sizeof(uint64_t) };
	heap->counts[block] = MIN(part.count, UINT32_MAX);
	if (type)
		heap->table->blocks[block].type = type;
}

static bool claim_part(struct part_search *search, struct python_class *class,
		       struct python_part part)
{
	uint32_t block = block_of_part(search, part.address);

	if (block == NO_BLOCK || python_heap_has_part(search->heap, block))
		return false;
	claim(search, block, part,
	      type_of_part(search, class, &class->part_type, part_names[class->shape]));
	return true;
}

/* From 3.13 they may be inside the object whose attributes they are. */
static void claim_values(struct part_search *search, struct python_class *class, uint64_t address,
			 uint64_t count)
{
	uint32_t block = block_of_part(search, address);

	if (block == NO_BLOCK || type_of_block(&search->refinement, block)->kind == TYPE_PYTHON)
		return;
	claim(search, block, (struct python_part){ address, ROLE_VALUES, count },
	      type_of_part(search, class, &class->attributes_type,
			   class->has_managed_dict ? "attributes" : "values"));
}

static void claim_deque(struct part_search *search, const struct python_object *object)
{
	const uint64_t *fields = object->fields;
	uint64_t first = MIN(fields[DEQUE_LEFT_INDEX], DEQUE_ITEMS);

	for (uint64_t address = fields[DEQUE_LEFT_BLOCK];; first = 0) {
		bool is_last = address == fields[DEQUE_RIGHT_BLOCK];
		uint64_t end =
			is_last ? MIN(fields[DEQUE_RIGHT_INDEX] + 1, DEQUE_ITEMS) : DEQUE_ITEMS;
		struct python_part part = { address, ROLE_DEQUE,
					    first << DEQUE_FIRST_SHIFT |
						    (is_last ? DEQUE_IS_LAST : 0) | end };

		if (!claim_part(search, object->class, part) || is_last)
			return;
		address = memory_view_word(search->heap->memory,
					   address + (1 + DEQUE_ITEMS) * sizeof(uint64_t));
	}
}

/* An array of objects has pointers in its data, so that is left to the scan. */
static void name_data(struct part_search *search, const struct python_object *object)
{
	struct python_class *class = object->class;
	uint32_t block = block_of_part(search, object->fields[class->data_field]);

	if (block != NO_BLOCK && !python_heap_has_part(search->heap, block))
		set_block_type(&search->refinement, block,
			       type_of_part(search, class, &class->part_type,
					    part_names[PY_SHAPE_BUFFER]));
}

static void claim_parts(struct part_search *search, const struct python_object *object,
			size_t field_count)
{
	struct python_class *class = object->class;
	struct python_part main = python_main_part(object, field_count);
	struct python_part values = python_values_part(object, field_count, search->heap->minor);

	if (main.address)
		claim_part(search, class, main);
	if (values.address)
		claim_values(search, class, values.address, values.count);
	if (class->shape == PY_SHAPE_DEQUE && field_count > DEQUE_RIGHT_INDEX)
		claim_deque(search, object);
	if (class->shape == PY_SHAPE_BUFFER && field_count > class->data_field)
		name_data(search, object);
}

struct python_heap *python_heap_new(const struct refinement *refinement,
				    struct python_classes *classes, int minor)
{
	struct block_table *table = refinement->table;
	struct python_heap *heap = NEW(struct python_heap, refinement->memory, table, classes,
				       minor, LARGE_ARRAY(struct python_block, table->count + 1),
				       LARGE_ARRAY(uint32_t, table->count + 1), ARRAY_OF(uint64_t),
				       spans_bytes(refinement->memory->runs) / sizeof(uint64_t));
	struct part_search search = { *refinement, heap, 0 };
	bool tries_all = python_classes_use_table(classes, table);

	memory_view_forget(heap->memory);
	for (uint32_t i = 0; i < table->count; i++) {
		struct python_object object;

		if (i % CHECK_EVERY_BLOCKS == 0 && memory_view_has_failed(heap->memory))
			break;
		if (python_heap_has_part(heap, i) ||
		    start_of_block(refinement, i) % sizeof(uint64_t) ||
		    (!tries_all && type_of_block(refinement, i)->kind != TYPE_PYTHON))
			continue;
		if (type_of_block(refinement, i)->kind == TYPE_PYTHON &&
		    type_of_block(refinement, i)->holds_no_pointers) {
			heap->blocks[i].role = ROLE_LEAF;
			continue;
		}
		size_t field_count = python_heap_object(heap, i, &object);
		if (!field_count)
			continue;
		heap->blocks[i] =
			(struct python_block){ ROLE_OBJECT, object.offset / sizeof(uint64_t) };
		table->blocks[i].type = object.class->type;
		search.owner = i;
		claim_parts(&search, &object, field_count);
		if (object.class->shape == PY_SHAPE_MODULE)
			g_array_append_val(
				heap->modules,
				(uint64_t){ start_of_block(refinement, i) + object.offset });
	}
	return heap;
}

void python_heap_free(struct python_heap *heap)
{
	if (!heap)
		return;
	g_free(heap->blocks);
	g_free(heap->counts);
	g_array_unref(heap->modules);
	g_free(heap);
}
