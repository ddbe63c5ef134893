/* symbols/scope_tree.h: how one DWARF unit's functions, inlined calls, namespaces and types nest.
 * libdw's own search walks the unit for every address, and does not look inside namespaces. */
#pragma once
#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/quota.h"
#include "symbols/address_map.h"
#include "symbols/split_ranges.h"

struct scope_tree;

/* NULL if the claim is refused. What it grew by stays with the caller either way. */
struct scope_tree *scope_tree_new(Dwarf_Die *unit, struct claim *claim);
struct scope_tree *scope_tree_of_split(Dwarf_Die *unit, const struct split_ranges *ranges,
				       struct claim *claim);
void scope_tree_free(struct scope_tree *tree);

bool scope_tree_is_damaged(const struct scope_tree *tree); /* so it lacks some scopes */

/* The innermost function or inlined call at the address. */
bool scope_tree_find(const struct scope_tree *tree, uint64_t address, Dwarf_Die *out);

/* The scope around one of this unit's scopes. `out` may be `inner`. */
bool scope_tree_parent(const struct scope_tree *tree, Dwarf_Die *inner, Dwarf_Die *out);

/* A linker moves the functions that it discards to address 0, and libdw mixes their lines with
 * those of the real code that they reach over. */
bool scope_tree_is_overlaid(const struct scope_tree *tree, uint64_t address);

/* Maps the entry's code to `value`, leaving discarded code out. False if that left nothing.
 * Check the claim afterwards: once it is refused, ranges are missing. */
bool map_code_of(Dwarf_Die *die, uint32_t value, struct address_map *map, struct claim *claim);
