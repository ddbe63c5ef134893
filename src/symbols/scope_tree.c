#include "symbols/scope_tree.h"

#include <dwarf.h>
#include <glib.h>

#include "base/collections.h"

#define MAX_DEPTH 256
#define MAX_RANGES_PER_ENTRY (1U << 20)
#define NO_SCOPE ADDRESS_UNMAPPED

struct dwarf_scope {
	uint32_t offset; /* within the unit */
	uint32_t parent; /* an earlier index, or NO_SCOPE */
};

struct scope_tree {
	Dwarf *dwarf;
	Dwarf_Off unit_offset;
	GArray *scopes;		  /* in order of offset */
	struct address_map *code; /* to indexes of `scopes` */
	uint64_t discarded_end;
	Dwarf_Off walked_to;
	bool is_damaged;

	/* While it is made. */
	struct claim *claim;
	const struct split_ranges *split; /* or NULL */
};

struct tree_position {
	uint32_t scope;
	unsigned depth;
	bool in_linked_function;
};

static bool map_range(Dwarf_Addr start, Dwarf_Addr end, uint32_t value, struct address_map *map,
		      struct claim *claim)
{
	if (start == 0 || start >= end || !claim_grow(claim, RANGE_PEAK_BYTES))
		return false;
	address_map_add(map, start, end, value);
	return true;
}

bool map_code_of(Dwarf_Die *die, uint32_t value, struct address_map *map, struct claim *claim)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;
	ptrdiff_t cursor = 0;
	bool mapped = false;

	for (unsigned i = 0; i < MAX_RANGES_PER_ENTRY; i++) {
		cursor = dwarf_ranges(die, cursor, &base, &start, &end);
		if (cursor <= 0 || claim->was_refused)
			break;
		mapped |= map_range(start, end, value, map, claim);
	}
	return mapped;
}

static bool map_scope(struct scope_tree *tree, Dwarf_Die *die, uint32_t scope)
{
	struct range_cursor cursor;
	Dwarf_Addr start;
	Dwarf_Addr end;
	bool mapped = false;

	if (!tree->split || !split_ranges_begin(tree->split, die, &cursor))
		return map_code_of(die, scope, tree->code, tree->claim);
	for (unsigned i = 0; i < MAX_RANGES_PER_ENTRY && !tree->claim->was_refused &&
			     split_ranges_next(&cursor, &start, &end);
	     i++)
		mapped |= map_range(start, end, scope, tree->code, tree->claim);
	tree->is_damaged |= cursor.list.failed;
	return mapped;
}

static uint32_t add_scope(struct scope_tree *tree, Dwarf_Die *die, uint32_t parent)
{
	struct dwarf_scope scope = { dwarf_cuoffset(die), parent };
	claim_grow(tree->claim, 2 * sizeof(scope));
	g_array_append_val(tree->scopes, scope);
	return tree->scopes->len - 1;
}

static void note_discarded(struct scope_tree *tree, Dwarf_Die *function)
{
	Dwarf_Addr start;
	Dwarf_Addr end;
	if (dwarf_lowpc(function, &start) == 0 && start == 0 && dwarf_highpc(function, &end) == 0)
		tree->discarded_end = MAX(tree->discarded_end, end);
}

/* Records the entry, and moves into it. False if no function can be inside. */
static bool enter(struct scope_tree *tree, Dwarf_Die *die, struct tree_position *at)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_subprogram:
		at->scope = add_scope(tree, die, at->scope);
		at->in_linked_function = map_scope(tree, die, at->scope);
		if (!at->in_linked_function)
			note_discarded(tree, die);
		return true;
	case DW_TAG_inlined_subroutine:
		if (!at->in_linked_function)
			return false;
		at->scope = add_scope(tree, die, at->scope);
		map_scope(tree, die, at->scope);
		return true;
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		at->scope = add_scope(tree, die, at->scope);
		return true;
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
		return true;
	default:
		return false;
	}
}

static void walk_children(struct scope_tree *tree, Dwarf_Die *parent, struct tree_position at)
{
	Dwarf_Die die;
	if (++at.depth > MAX_DEPTH)
		return;

	int rc = dwarf_child(parent, &die);
	for (; rc == 0 && !tree->claim->was_refused; rc = dwarf_siblingof(&die, &die)) {
		/* A false sibling link could lead through the same entries again and again. */
		if (dwarf_cuoffset(&die) <= tree->walked_to)
			return;
		tree->walked_to = dwarf_cuoffset(&die);

		struct tree_position inside = at;
		if (enter(tree, &die, &inside))
			walk_children(tree, &die, inside);
	}
	tree->is_damaged |= rc < 0;
}

struct scope_tree *scope_tree_new(Dwarf_Die *unit, struct claim *claim)
{
	return scope_tree_of_split(unit, NULL, claim);
}

struct scope_tree *scope_tree_of_split(Dwarf_Die *unit, const struct split_ranges *ranges,
				       struct claim *claim)
{
	struct scope_tree *tree = NEW(struct scope_tree, .scopes = ARRAY_OF(struct dwarf_scope),
				      .code = address_map_new(), .claim = claim, .split = ranges);
	tree->dwarf = dwarf_cu_getdwarf(unit->cu);
	tree->unit_offset = dwarf_dieoffset(unit) - dwarf_cuoffset(unit);
	walk_children(tree, unit, (struct tree_position){ .scope = NO_SCOPE });
	tree->claim = NULL;
	tree->split = NULL;
	if (claim->was_refused) {
		scope_tree_free(tree);
		return NULL;
	}
	address_map_seal(tree->code);
	return tree;
}

void scope_tree_free(struct scope_tree *tree)
{
	g_array_unref(tree->scopes);
	address_map_free(tree->code);
	g_free(tree);
}

bool scope_tree_is_damaged(const struct scope_tree *tree)
{
	return tree->is_damaged;
}

static bool die_of(const struct scope_tree *tree, uint32_t index, Dwarf_Die *out)
{
	if (index == NO_SCOPE)
		return false;
	Dwarf_Off offset = g_array_index(tree->scopes, struct dwarf_scope, index).offset;
	return dwarf_offdie(tree->dwarf, tree->unit_offset + offset, out) != NULL;
}

bool scope_tree_find(const struct scope_tree *tree, uint64_t address, Dwarf_Die *out)
{
	return die_of(tree, address_map_find(tree->code, address), out);
}

static int compare_offsets(const void *left, const void *right)
{
	const struct dwarf_scope *a = left;
	const struct dwarf_scope *b = right;
	return COMPARE(a->offset, b->offset);
}

bool scope_tree_parent(const struct scope_tree *tree, Dwarf_Die *inner, Dwarf_Die *out)
{
	struct dwarf_scope wanted = { .offset = dwarf_cuoffset(inner) };
	unsigned index;
	return g_array_binary_search(tree->scopes, &wanted, compare_offsets, &index) &&
	       die_of(tree, g_array_index(tree->scopes, struct dwarf_scope, index).parent, out);
}

bool scope_tree_is_overlaid(const struct scope_tree *tree, uint64_t address)
{
	return address <= tree->discarded_end;
}
