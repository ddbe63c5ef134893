/* types/python_classes.h: tells whether a block is a CPython object, and of which class. */
#pragma once
#include "heap/block_table.h"
#include "memory/memory_view.h"
#include "runtimes/python/build.h"
#include "types/type_registry.h"

/* Of a block's start. It has any header, and the fields of every built-in shape. */
#define PYTHON_HEAD_BYTES 128

/* Fields of a string. */
enum {
	STR_LENGTH = 2,
	STR_STATE = 4,
	STR_WORDS,
};

#define STR_KIND(state) ((state) >> 2 & 7) /* the bytes of each character */
#define STR_IS_COMPACT (1 << 5)
#define STR_IS_ASCII (1 << 6)

/* The built-in class that a class is, or comes from, where that matters. */
enum python_shape {
	PY_SHAPE_PLAIN,
	PY_SHAPE_STR,
	PY_SHAPE_TUPLE,
	PY_SHAPE_LIST,
	PY_SHAPE_DICT,
	PY_SHAPE_SET,
	PY_SHAPE_DEQUE,
	PY_SHAPE_BUFFER, /* it owns a block of data */
	PY_SHAPE_MODULE,
	PY_SHAPE_WEAKREF,
	PY_SHAPE_CACHE_LINK, /* an entry of an lru_cache */
	PY_SHAPE_NUMBER,     /* or bytes: it has no references */
};

/* Fields are counted in words from an object's count of references. */
struct python_class {
	uint16_t type;
	uint16_t leaf_type; /* the same, for objects with no header and no references; or UNTYPED */
	enum python_shape shape;
	uint8_t data_field;	/* of a buffer */
	uint8_t header_bytes;	/* before each object: the collector's links, and more */
	bool is_collected;	/* the last two words of the header are those links */
	bool has_managed_dict;	/* the header leads to its attributes */
	bool has_inline_values; /* they follow its fields */
	bool is_static;
	uint32_t field_count;
	uint32_t item_bytes;
	int32_t weak_list_field; /* or 0 */

	/* Of the blocks that its objects own; each is UNTYPED until it is needed. */
	uint16_t part_type;
	uint16_t attributes_type;
};

struct python_object {
	struct python_class *class;
	unsigned offset;	/* in its block, to which references point */
	const uint64_t *fields; /* within the head that it was found in */
};

struct python_classes;

/* It borrows all three. `minor` is that of a supported build. */
struct python_classes *python_classes_new(const struct memory_view *memory, const GArray *files,
					  struct type_registry *types, int minor);
void python_classes_free(struct python_classes *classes);

/* All zeros if there is no interpreter. Two of different versions are not supported. */
struct python_build python_build_among(const GArray *files);

/* `head` has the block's first PYTHON_HEAD_BYTES, or all of it. The view's buffer is kept. */
bool python_object_in(struct python_classes *classes, const uint64_t *head, uint64_t block_bytes,
		      struct python_object *out);

static inline uint16_t python_object_type(const struct python_object *object, uint64_t block_bytes)
{
	const struct python_class *class = object->class;
	const uint64_t plain = STR_IS_COMPACT | STR_IS_ASCII;

	if (!class->leaf_type || object->offset ||
	    (class->shape == PY_SHAPE_STR && (block_bytes < STR_WORDS * sizeof(uint64_t) ||
					      (object->fields[STR_STATE] & plain) != plain)))
		return class->type;
	return class->leaf_type;
}

#define LEAST_ADDRESS (1 << 22)

/* Of an object on the heap. */
static inline bool python_is_like_address(uint64_t word)
{
	return word % 16 == 0 && word >= LEAST_ADDRESS && word >> 48 == 0;
}

/* False for a word that is no such address, and for an object among a file's variables. */
bool python_may_be_on_heap(const struct python_classes *classes, uint64_t word);

/* Lends it a table with its index. True if objects may have been missed for want of one. */
bool python_classes_use_table(struct python_classes *classes, struct block_table *table);
