/* types/debug_types.h: finds variables and the definitions of structs in one module's DWARF.
 * The work and the memory are bounded. Once either runs out, nothing more is found. */
#pragma once
#include <elfutils/libdw.h>

#include "modules/loaded_files.h"

struct debug_types;

struct typed_variable {
	uint64_t address; /* in the process */
	Dwarf_Die type;
	bool is_cxx;
};

/* NULL if the module has no DWARF, or it is damaged or does not fit. */
struct debug_types *debug_types_open(const struct loaded_file *file);
void debug_types_close(struct debug_types *types);
DEFINE_AUTO(struct debug_types, debug_types_close)

/* struct typed_variable, for the variables of C and C++ that have any of these addresses, which are
 * uint64_t in rising order. Other units of the DWARF are not parsed. */
GArray *debug_types_variables(struct debug_types *types, const GArray *addresses);

/* Call it for each entry that is used, to account for it. Returns its tag, or DW_TAG_invalid. */
int debug_types_enter(struct debug_types *types, Dwarf_Die *die);
bool debug_types_next(struct debug_types *types, Dwarf_Die *die); /* moves to its sibling */
bool debug_types_claim(struct debug_types *types, uint64_t bytes);

/* Moves from a struct's declaration to its definition. False if there is none, or they disagree. */
bool debug_types_define(struct debug_types *types, Dwarf_Die *die, bool is_cxx);

/* With the namespaces and classes around it, or NULL. Release it with g_free. */
char *debug_types_qualified_name(struct debug_types *types, Dwarf_Die *die);

static inline bool follow_attribute(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
	Dwarf_Attribute attribute;
	return dwarf_attr_integrate(die, name, &attribute) && dwarf_formref_die(&attribute, out);
}
