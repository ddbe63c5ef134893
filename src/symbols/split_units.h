/* symbols/split_units.h: the units that -gsplit-dwarf leaves outside a module, in .dwo files or in
 * a .dwp package. A unit counts only if its id is that of its skeleton. */
#pragma once
#include "symbols/dwarf_sections.h"
#include "symbols/split_ranges.h"

struct split_unit {
	Dwarf_Die entry;
	struct split_ranges ranges;
};

/* Borrows all three. `sections` has the skeletons. What the claim grows by stays with the caller.
 */
struct split_units *split_units_new(const struct module_file *module,
				    const struct dwarf_sections *sections, struct claim *claim);
void split_units_free(struct split_units *units); /* accepts NULL */

/* Valid as long as `units`. If it is NULL, the claim was refused or else `err` has the cause. */
struct split_unit *split_units_find(struct split_units *units, Dwarf_Die *skeleton,
				    struct error *err);

/* Takes what was read of the latest unit's file out of heapwatch's resident set. */
void split_units_drop_pages(const struct split_units *units);
