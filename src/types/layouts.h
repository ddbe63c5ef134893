/* types/layouts.h: where the pointers are in a type of C or C++, read from DWARF as needed. */
#pragma once
#include "types/debug_types.h"
#include "types/type_registry.h"

#define MOST_LAYOUTS (1 << 20)

enum layout_kind {
	LAYOUT_OPAQUE, /* a number, a union, or what could not be read */
	LAYOUT_POINTER,
	LAYOUT_ARRAY,
	LAYOUT_STRUCT,
	LAYOUT_VECTOR, /* the three pointers of libstdc++'s */
};

struct layout_member {
	uint64_t offset;
	struct layout *layout;
};

struct layout {
	enum layout_kind kind;
	uint32_t number; /* see layouts_numbered */
	uint64_t bytes;	 /* 0 for an array without a length */
	uint16_t type;	 /* once layouts_type has been called */
	bool has_pointers;
	bool has_vtable;
	bool is_open_ended;	/* its last member is an array that goes on to the block's end */
	uint64_t last_offset;	/* of that member */
	GArray *members;	/* struct layout_member, for those of a struct that have pointers */
	struct layout *first;	/* the struct that is its first member, or NULL */
	struct layout *element; /* of an array; the pointer to them of a vector */

	/* Only for layouts.c. */
	Dwarf_Die die, typedef_die;
	bool is_cxx, is_named;
	uint8_t depth;
	struct layout *target;
};

struct layouts;

struct layouts *layouts_new(struct type_registry *types);
void layouts_free(struct layouts *layouts);
DEFINE_AUTO(struct layouts, layouts_free)

/* What follows reads from this DWARF, or none. Of earlier layouts, only those that were named may
 * still be used, and only for their type and their first members. */
void layouts_read_from(struct layouts *layouts, struct debug_types *source);

/* None of these returns NULL. */
struct layout *layouts_of_variable(struct layouts *layouts, const struct typed_variable *variable);
struct layout *layouts_target(struct layouts *layouts, struct layout *pointer);
struct layout *layouts_numbered(const struct layouts *layouts, uint32_t number);

/* "struct conn" or "struct conn*". UNTYPED for a type with no name worth showing. */
uint16_t layouts_type(struct layouts *layouts, struct layout *layout);

/* Whether it has nothing but pointers to its own kind, as the link within a list's items has. */
bool layouts_is_only_links(struct layouts *layouts, struct layout *layout);
