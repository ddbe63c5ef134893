/* types/python_heap.h: what each block of a table is to CPython: an object, a part that an object
 * owns, such as a dict's table, or neither. */
#pragma once
#include "types/python_classes.h"
#include "types/refinement.h"

enum python_role {
	ROLE_NONE,
	ROLE_LEAF, /* an object that has no references */
	ROLE_OBJECT,
	ROLE_KEYS,   /* a dict's table */
	ROLE_VALUES, /* those of a dict or an object whose class has the keys */
	ROLE_ITEMS,  /* of a list or a set */
	ROLE_DEQUE,  /* items between two links */
};

struct python_block {
	uint8_t role : 3;
	uint8_t first_word : 5; /* of the block, to which its owners point */
};

struct python_heap {
	struct memory_view *memory;
	struct block_table *table;
	struct python_classes *classes;
	int minor;

	struct python_block *blocks;
	uint32_t *counts;     /* for each part: how many of its words or values are in use */
	GArray *modules;      /* uint64_t: the address of each module object */
	uint64_t spare_words; /* for what is read outside the blocks */
};

/* Gives the parts their types. The table has its index, and objects have their types. It takes
 * 5 bytes for each block, and borrows the classes and what the refinement points to. */
struct python_heap *python_heap_new(const struct refinement *refinement,
				    struct python_classes *classes, int minor);
void python_heap_free(struct python_heap *heap); /* accepts NULL */
DEFINE_AUTO(struct python_heap, python_heap_free)

#define DICT_KEYS_FIELD 4
#define KEYS_HEADER_WORDS 5
#define DEQUE_ITEMS 64

/* The count of a deque's block has the end of its items in its low byte, and these above. */
#define DEQUE_IS_LAST (1 << 8)
#define DEQUE_FIRST_SHIFT 9

/* Where an object says that its items are. */
struct python_part {
	uint64_t address; /* or 0 */
	enum python_role role;
	uint64_t count; /* of its words in use; of a dict, of its entries */
};

/* The table of a dict or a set, or the items of a list. `field_count` of the object are there. */
struct python_part python_main_part(const struct python_object *object, size_t field_count);

/* Likewise the values of a dict, or of an object's attributes, that are apart from their keys. */
struct python_part python_values_part(const struct python_object *object, size_t field_count,
				      int minor);

/* The entries of the dict's table at that address. Each ends with a key and a value. */
struct python_entries {
	uint64_t address;
	uint64_t count;
	unsigned words_each;
};

struct python_entries python_entries_of(const uint64_t header[KEYS_HEADER_WORDS], uint64_t address,
					int minor);

/* Reads the start of a block into the view's buffer, and returns how many fields it has there. 0 if
 * it is no object now. */
size_t python_heap_object(struct python_heap *heap, uint32_t block, struct python_object *out);

/* The block to which references have this address, or NO_BLOCK. */
uint32_t python_heap_block_at(struct python_heap *heap, uint64_t address, enum python_role role);

/* 3.12 keeps the address of an object's values less 1, and 3.14 a flag in the lowest bit of a
 * frame's references. */
static inline bool python_is_reference(struct python_block target, uint64_t offset)
{
	return offset + 1 - target.first_word * sizeof(uint64_t) <= (target.role ? 2 : 1);
}

static inline bool python_heap_has_part(const struct python_heap *heap, uint32_t block)
{
	return heap->blocks[block].role > ROLE_OBJECT;
}

static inline bool python_heap_has_object(const struct python_heap *heap, uint32_t block)
{
	return heap->blocks[block].role && !python_heap_has_part(heap, block);
}
