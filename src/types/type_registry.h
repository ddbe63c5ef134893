/* types/type_registry.h: the types of one look, each with a number. */
#pragma once
#include "snapshot/look.h"

#define MOST_TYPES (1 << 16)
#define UNTYPED 0 /* no block has it */
#define MOST_EXACT_BYTES (64 << 10)

/* What a type is known by. */
enum type_evidence {
	BY_SIZE,
	BY_TEXT,
	BY_VTABLE,
	BY_DWARF,
	BY_BOUNDS, /* an owner has its address and a capacity that suits it */
	BY_LINKS,  /* it and its owner agree in a way that chance does not explain */
	BY_PYTHON_CLASS,
};

struct block_type {
	const char *name; /* the same in every look; two types may share one */
	enum type_kind kind;
	bool holds_no_pointers; /* so whatever in it looks like one is stale or chance */
	bool is_linked;		/* a node or bucket array, of a container whose owner was found */
	bool has_later_base;	/* so a pointer into its middle is as sure as one to its start */
	enum type_evidence evidence;
};

enum derivation {
	AS_ARRAY,
	AS_VECTOR,
	AS_POINTER_VECTOR,
	DERIVATIONS
};

struct type_registry {
	struct block_type types[MOST_TYPES];
	uint32_t count;
	uint16_t by_size[MOST_EXACT_BYTES + 1];
	uint16_t derived[DERIVATIONS][MOST_TYPES];
	GHashTable *known; /* the set of those in `types` */
};

struct type_registry *type_registry_new(void);
void type_registry_free(struct type_registry *registry);

/* The number of an equal type, or of a new one with a copy of the name. UNTYPED if it is full. */
uint16_t type_registry_add(struct type_registry *registry, struct block_type type);

/* Foo[], std::vector<Foo> or std::vector<Foo*>. UNTYPED if it is full. */
uint16_t type_registry_derive(struct type_registry *registry, uint16_t element,
			      enum derivation derivation);

uint16_t type_registry_add_size(struct type_registry *registry, uint64_t bytes);

/* For blocks of which nothing else is known. Never UNTYPED. */
static inline uint16_t type_registry_of_size(struct type_registry *registry, uint64_t bytes)
{
	uint16_t type = bytes <= MOST_EXACT_BYTES ? registry->by_size[bytes] : UNTYPED;
	return type ?: type_registry_add_size(registry, bytes);
}
