#include "types/debug_types.h"

#include <dwarf.h>

#include "symbols/debug_file.h"
#include "symbols/debug_section.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_sections.h"
#include "symbols/scope_tree.h"

#define MOST_DEPTH 16
#define MOST_NAMESAKES 4096
#define UNITS_BETWEEN_PAGE_DROPS 256

/* Work is counted in bytes of DWARF. A sound file needs a few passes at most. */
#define MOST_PASSES 16
#define ENTRY_WORK 8
#define LEAST_WORK (4 << 20)

struct debug_types {
	const struct loaded_file *file;
	struct elf_file *separate, *alt; /* or NULL */
	const struct elf_file *elf;	 /* that has the DWARF */
	struct dwarf_sections *sections, *alt_sections;
	Dwarf *dwarf, *alt_dwarf;
	struct claim claim;
	int64_t spare_work;

	GHashTable *abbreviations; /* from each unit to the highest code that is claimed */
	GHashTable *trees;	   /* from a unit to its scope_tree */
	GHashTable *definitions; /* from a bare name to an array of Dwarf_Die; NULL until needed */
};

struct variable_search {
	GHashTable *wanted; /* the set of their addresses in the file */
	GArray *found;
	bool is_cxx;
};

static bool open_dwarf(struct debug_types *types, const struct elf_file *elf,
		       struct dwarf_sections **sections, Dwarf **dwarf)
{
	struct error err;

	if (!claim_grow(&types->claim, dwarf_sections_cost_bytes(elf, DWARF_FOR_TYPES)) ||
	    dwarf_sections_open(elf, DWARF_FOR_TYPES, &err, sections) < 0)
		return false;
	types->spare_work += (int64_t)dwarf_sections_entries(*sections).size * MOST_PASSES;
	*dwarf = dwarf_sections_begin(*sections);
	return *dwarf;
}

struct debug_types *debug_types_open(const struct loaded_file *file)
{
	AUTO(debug_types_close)
	struct debug_types *types = NEW(
		struct debug_types, file, .elf = file->elf, .spare_work = LEAST_WORK,
		.claim = { .quota = module_file_quota(&file->file), .is_optional = true },
		.abbreviations = g_hash_table_new(NULL, NULL),
		.trees = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)scope_tree_free));

	if (!debug_section_exists(file->elf, "info"))
		types->elf = types->separate = debug_file_open(&file->file, file->elf);
	if (!types->elf || !debug_section_exists(types->elf, "info") ||
	    !open_dwarf(types, types->elf, &types->sections, &types->dwarf))
		return NULL;

	types->alt = debug_file_fetch_alt(&file->file, types->elf);
	if (types->alt && !open_dwarf(types, types->alt, &types->alt_sections, &types->alt_dwarf))
		return NULL;
	if (types->alt)
		dwarf_setalt(types->dwarf, types->alt_dwarf);
	return MOVE(types);
}

void debug_types_close(struct debug_types *types)
{
	g_clear_pointer(&types->definitions, g_hash_table_unref);
	g_hash_table_unref(types->trees);
	g_hash_table_unref(types->abbreviations);
	dwarf_end(types->dwarf);
	dwarf_end(types->alt_dwarf);
	dwarf_sections_close(types->sections);
	dwarf_sections_close(types->alt_sections);
	elf_file_close(types->alt);
	elf_file_close(types->separate);
	file_view_drop_pages(types->file->elf->contents);
	claim_release(&types->claim);
	g_free(types);
}

bool debug_types_claim(struct debug_types *types, uint64_t bytes)
{
	return !types->claim.was_refused && claim_grow(&types->claim, bytes);
}

int debug_types_enter(struct debug_types *types, Dwarf_Die *die)
{
	types->spare_work -= ENTRY_WORK;
	if (types->spare_work < 0 || types->claim.was_refused || !die->addr)
		return DW_TAG_invalid;

	int tag = dwarf_tag(die);
	if (tag == DW_TAG_invalid)
		return tag;
	unsigned code = dwarf_getabbrevcode(die->abbrev);
	unsigned claimed = GPOINTER_TO_UINT(g_hash_table_lookup(types->abbreviations, die->cu));
	if (code > claimed) {
		claim_grow(&types->claim, (uint64_t)(code - claimed) * LIBDW_ABBREVIATION_BYTES);
		g_hash_table_insert(types->abbreviations, die->cu, GUINT_TO_POINTER(code));
	}
	return tag;
}

bool debug_types_next(struct debug_types *types, Dwarf_Die *die)
{
	const char *before = die->addr;
	bool jumps = dwarf_hasattr(die, DW_AT_sibling);
	Dwarf_Die sibling = { 0 };
	int rc = dwarf_siblingof(die, &sibling);

	/* Without a link to the sibling, libdw reads all that lies between. */
	if (!jumps && rc >= 0 && sibling.addr)
		types->spare_work -= (const char *)sibling.addr - before;
	if (rc == 0)
		*die = sibling;
	return rc == 0 && types->spare_work >= 0 && !types->claim.was_refused;
}

/* Start with *unit at NULL. */
static bool next_unit(struct debug_types *types, Dwarf *dwarf, Dwarf_CU **unit, Dwarf_Die *die)
{
	if (dwarf_get_units(dwarf, *unit, unit, NULL, NULL, die, NULL) != 0)
		return false;
	if (!g_hash_table_contains(types->abbreviations, *unit)) {
		claim_grow(&types->claim, LIBDW_UNIT_BYTES);
		g_hash_table_insert(types->abbreviations, *unit, NULL);
	}
	if (g_hash_table_size(types->abbreviations) % UNITS_BETWEEN_PAGE_DROPS == 0)
		file_view_drop_pages(types->elf->contents);
	return debug_types_enter(types, die) != DW_TAG_invalid;
}

static struct bytes unit_bytes(const struct debug_types *types, Dwarf_Die *unit)
{
	Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit), end;

	if (dwarf_cu_getdwarf(unit->cu) != types->dwarf ||
	    dwarf_nextcu(types->dwarf, start, &end, NULL, NULL, NULL, NULL) != 0)
		return (struct bytes){ 0 };
	return bytes_slice(dwarf_sections_entries(types->sections), start, end - start);
}

static bool has_wanted_at(struct bytes bytes, uint64_t offset, GHashTable *wanted)
{
	uint64_t address;
	return bytes_copy(bytes, offset, &address, sizeof(address)) &&
	       g_hash_table_contains(wanted, GSIZE_TO_POINTER(address));
}

/* A variable's address is in its entry, after the length of the expression and DW_OP_addr, or else
 * in the unit's table of addresses. Searching for those bytes is far quicker than parsing. */
static bool may_have_wanted(struct debug_types *types, Dwarf_Die *unit, GHashTable *wanted)
{
	static const uint8_t mark[] = { 1 + sizeof(uint64_t), DW_OP_addr };
	struct bytes table = dwarf_sections_addresses(types->sections);
	Dwarf_Attribute attribute;
	Dwarf_Word base;
	uint32_t length;

	if (dwarf_formudata(dwarf_attr(unit, DW_AT_addr_base, &attribute), &base) == 0 &&
	    bytes_copy(table, base - 2 * sizeof(length), &length, sizeof(length))) {
		for (uint64_t at = base; at - base < length && at < table.size; at += 8) {
			if (--types->spare_work < 0)
				return false;
			if (has_wanted_at(table, at, wanted))
				return true;
		}
	}
	struct bytes rest = unit_bytes(types, unit);
	for (const uint8_t *found; rest.size && (found = memchr(rest.data, *mark, rest.size));) {
		rest = bytes_from(rest, found + 1 - rest.data);
		if (rest.size && *rest.data == mark[1] && has_wanted_at(rest, 1, wanted))
			return true;
	}
	return false;
}

static bool fixed_address_of(Dwarf_Die *variable, uint64_t *address)
{
	Dwarf_Attribute location, entry;
	Dwarf_Block block;
	Dwarf_Op *operations;
	size_t count;

	if (!dwarf_attr(variable, DW_AT_location, &location) ||
	    dwarf_formblock(&location, &block) != 0 || block.length == 0 ||
	    block.length > 1 + sizeof(*address))
		return false;
	if (block.data[0] == DW_OP_addr)
		return bytes_copy((struct bytes){ block.data, block.length }, 1, address,
				  sizeof(*address));
	return block.data[0] == DW_OP_addrx &&
	       dwarf_getlocation(&location, &operations, &count) == 0 && count == 1 &&
	       dwarf_getlocation_attr(&location, operations, &entry) == 0 &&
	       dwarf_formaddr(&entry, address) == 0;
}

static bool is_library_namespace(Dwarf_Die *die, int tag)
{
	return tag == DW_TAG_namespace && g_strcmp0(dwarf_diename(die), "std") == 0;
}

static void find_variables(struct debug_types *types, Dwarf_Die *parent, int depth,
			   struct variable_search *search)
{
	Dwarf_Die die;
	if (depth == MOST_DEPTH || dwarf_child(parent, &die) != 0)
		return;

	do {
		int tag = debug_types_enter(types, &die);
		struct typed_variable variable = { .is_cxx = search->is_cxx };

		if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
		    (tag == DW_TAG_namespace && !is_library_namespace(&die, tag))) {
			find_variables(types, &die, depth + 1, search);
		} else if (tag == DW_TAG_variable && fixed_address_of(&die, &variable.address) &&
			   follow_attribute(&die, DW_AT_type, &variable.type) &&
			   g_hash_table_remove(search->wanted,
					       GSIZE_TO_POINTER(variable.address))) {
			variable.address += types->file->bias;
			g_array_append_val(search->found, variable);
		}
	} while (g_hash_table_size(search->wanted) && debug_types_next(types, &die));
}

static bool has_any_in(const GArray *addresses, uint64_t start, uint64_t bytes)
{
	guint index = numbers_from(addresses, start);
	return index < addresses->len && g_array_index(addresses, uint64_t, index) - start < bytes;
}

GArray *debug_types_variables(struct debug_types *types, const GArray *addresses)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	struct variable_search search = { wanted, .found = ARRAY_OF(struct typed_variable) };
	struct elf_function symbol;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	for (size_t cursor = 0; elf_file_next_variable(types->elf, &cursor, &symbol);) {
		if (has_any_in(addresses, symbol.address + types->file->bias, symbol.size) &&
		    debug_types_claim(types, 2 * sizeof(struct typed_variable)))
			g_hash_table_add(wanted, GSIZE_TO_POINTER(symbol.address));
	}
	while (g_hash_table_size(wanted) && next_unit(types, types->dwarf, &unit, &die)) {
		int language = dwarf_srclang(&die);
		bool is_c = language == DW_LANG_C89 || language == DW_LANG_C ||
			    language == DW_LANG_C99 || language == DW_LANG_C11;
		search.is_cxx =
			language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
			language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
		if ((is_c || search.is_cxx) && may_have_wanted(types, &die, wanted))
			find_variables(types, &die, 0, &search);
	}
	return search.found;
}

static const struct scope_tree *tree_of(struct debug_types *types, Dwarf_CU *unit)
{
	struct scope_tree *tree = g_hash_table_lookup(types->trees, unit);
	Dwarf_Die die;

	if (!tree && dwarf_cu_die(unit, &die, NULL, NULL, NULL, NULL, NULL, NULL) &&
	    (tree = scope_tree_new(&die, &types->claim)))
		g_hash_table_insert(types->trees, unit, tree);
	return tree;
}

char *debug_types_qualified_name(struct debug_types *types, Dwarf_Die *die)
{
	g_autoptr(GString) name = g_string_new(NULL);
	Dwarf_Die scope = *die;

	for (int depth = 0; depth < MOST_DEPTH && dwarf_tag(&scope) != DW_TAG_subprogram; depth++) {
		follow_attribute(&scope, DW_AT_specification, &scope);
		const char *part = dwarf_diename(&scope);
		if (part && name->len)
			g_string_prepend(name, "::");
		if (part)
			g_string_prepend_len(name, part, (gssize)strnlen(part, MAX_NAME_BYTES));

		const struct scope_tree *tree = tree_of(types, scope.cu);
		if (!tree)
			return NULL;
		if (!scope_tree_parent(tree, &scope, &scope))
			break;
	}
	return name->len ? g_strdup(name->str) : NULL;
}

static void index_definitions(struct debug_types *types, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;
	if (depth == MOST_DEPTH || dwarf_child(parent, &die) != 0)
		return;

	do {
		int tag = debug_types_enter(types, &die);
		if (tag == DW_TAG_namespace && !is_library_namespace(&die, tag))
			index_definitions(types, &die, depth + 1);
		if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) ||
		    dwarf_hasattr(&die, DW_AT_declaration))
			continue;

		const char *name = dwarf_diename(&die);
		if (!name || strnlen(name, MAX_NAME_BYTES) == MAX_NAME_BYTES)
			continue;
		GArray *namesakes = g_hash_table_lookup(types->definitions, name);
		if (!namesakes && debug_types_claim(types, strlen(name) + 128)) {
			namesakes = ARRAY_OF(Dwarf_Die);
			g_hash_table_insert(types->definitions, g_strdup(name), namesakes);
		}
		if (!namesakes || namesakes->len == MOST_NAMESAKES)
			continue;

		/* Most are the same header's, in one unit after another. */
		Dwarf_Die *last = namesakes->len
					  ? &g_array_index(namesakes, Dwarf_Die, namesakes->len - 1)
					  : NULL;
		if ((!last || depth || dwarf_bytesize(last) != dwarf_bytesize(&die)) &&
		    debug_types_claim(types, 2 * sizeof(die)))
			g_array_append_val(namesakes, die);
	} while (debug_types_next(types, &die));
}

static void index_units(struct debug_types *types, Dwarf *dwarf)
{
	Dwarf_Die die;

	for (Dwarf_CU *unit = NULL; dwarf && next_unit(types, dwarf, &unit, &die);)
		index_definitions(types, &die, 0);
}

bool debug_types_define(struct debug_types *types, Dwarf_Die *die, bool is_cxx)
{
	const char *name = dwarf_diename(die);
	g_autofree char *wanted = name && is_cxx ? debug_types_qualified_name(types, die) : NULL;
	if (!name || (is_cxx && (!wanted || g_str_has_prefix(wanted, "std::"))))
		return false;

	if (!types->definitions) {
		types->definitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							   (GDestroyNotify)g_array_unref);
		index_units(types, types->dwarf);
		index_units(types, types->alt_dwarf);
	}
	GArray *namesakes = g_hash_table_lookup(types->definitions, name);
	Dwarf_Die *chosen = NULL;
	for (guint i = 0; namesakes && i < namesakes->len; i++) {
		Dwarf_Die *other = &g_array_index(namesakes, Dwarf_Die, i);
		if (debug_types_enter(types, other) == DW_TAG_invalid)
			return false;
		if (chosen && dwarf_bytesize(chosen) == dwarf_bytesize(other))
			continue;

		g_autofree char *qualified =
			is_cxx ? debug_types_qualified_name(types, other) : NULL;
		if (g_strcmp0(qualified, wanted) != 0)
			continue;
		if (chosen)
			return false;
		chosen = other;
	}
	if (chosen)
		*die = *chosen;
	return chosen;
}
