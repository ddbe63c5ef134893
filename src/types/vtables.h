/* types/vtables.h: from the first word of a C++ object to its class. */
#pragma once
#include "memory/memory_view.h"
#include "types/type_registry.h"

#define MODULE_GRAIN_SHIFT 20
#define MODULE_GRAINS (1 << 15)
#define RECENT_VTABLES 4096

struct vtables {
	/* Only for vtables.c and the function below. */
	const struct memory_view *memory;
	GArray *files;
	struct type_registry *types;
	bool has_module[MODULE_GRAINS]; /* by the low bits of a grain's number */
	struct recent_vtable {
		uint64_t address;
		uint16_t type;
	} recent[RECENT_VTABLES];
	GHashTable *classes; /* from the address of each vtable to its type */
	uint64_t naming_ns;
};

/* It borrows all three. */
struct vtables *vtables_new(const struct memory_view *memory, GArray *files,
			    struct type_registry *types);
void vtables_free(struct vtables *vtables);

uint16_t vtables_read_class(struct vtables *vtables, uint64_t word);

/* UNTYPED unless the word is the vtable pointer of a whole object. The view's buffer is kept. */
static inline uint16_t vtables_class(struct vtables *vtables, uint64_t word)
{
	if (!vtables->has_module[(word >> MODULE_GRAIN_SHIFT) % MODULE_GRAINS] || word % 8)
		return UNTYPED;

	struct recent_vtable *recent = &vtables->recent[word / 8 % RECENT_VTABLES];
	if (recent->address != word)
		*recent = (struct recent_vtable){ word, vtables_read_class(vtables, word) };
	return recent->type;
}
