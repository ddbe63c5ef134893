#include "symbols/source_index.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/units.h"
#include "snapshot/snapshot.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_sections.h"
#include "symbols/line_cost.h"
#include "symbols/scope_tree.h"
#include "symbols/split_units.h"

#define MAX_REFERENCES 16
#define MAX_QUALIFIERS 32

#define ABBREVIATIONS_OF_A_UNIT 256

#define UNITS_BETWEEN_PAGE_DROPS 32

struct source_index {
	const struct elf_file *elf;
	struct dwarf_sections *sections;
	struct dwarf_sections *alt_sections;
	GArray *units;		  /* the Dwarf_Off of each one's first entry */
	struct address_map *code; /* to indexes of `units` */
	bool lacks_units;	  /* some could not be read */
	uint32_t oversized_unit;  /* the last that did not fit by itself, or ADDRESS_UNMAPPED */
	struct claim claim;

	/* What has been read of the units. It is dropped when there is no room for another. */
	Dwarf *dwarf;
	Dwarf *alt_dwarf;
	struct split_units *split;
	GHashTable *trees;	/* Dwarf_CU to scope_tree */
	GHashTable *with_lines; /* the set of Dwarf_CU whose line table is claimed */
	struct claim read_claim;
};

static void end_reading(struct source_index *index)
{
	g_hash_table_remove_all(index->trees);
	g_hash_table_remove_all(index->with_lines);
	split_units_free(MOVE(index->split));
	dwarf_end(MOVE(index->dwarf));
	dwarf_end(MOVE(index->alt_dwarf));
	claim_release(&index->read_claim);
}

static int begin_reading(struct source_index *index, struct error *err)
{
	index->dwarf = dwarf_sections_begin(index->sections);
	if (index->dwarf && index->alt_sections)
		index->alt_dwarf = dwarf_sections_begin(index->alt_sections);
	if (!index->dwarf || (index->alt_sections && !index->alt_dwarf))
		return error_set(err, -EINVAL,
				 "libdw refuses it (%s); try another version of elfutils",
				 dwarf_errmsg(-1));
	if (index->alt_dwarf)
		dwarf_setalt(index->dwarf, index->alt_dwarf);
	return 0;
}

static uint64_t unit_cost_bytes(Dwarf_Die *unit)
{
	/* This makes libdw read the abbreviation. */
	if (!unit->addr || dwarf_tag(unit) == DW_TAG_invalid)
		return LIBDW_UNIT_BYTES;
	return LIBDW_UNIT_BYTES +
	       (uint64_t)dwarf_getabbrevcode(unit->abbrev) * LIBDW_ABBREVIATION_BYTES;
}

/* .debug_aranges would be quicker, but clang omits it and a mixed binary has only part of it. */
static void index_units(struct source_index *index)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	for (unsigned passed = 1; !index->claim.was_refused; passed++) {
		int rc = dwarf_get_units(index->dwarf, unit, &unit, NULL, NULL, &die, NULL);
		index->lacks_units |= rc < 0;
		if (rc != 0)
			break;

		claim_grow(&index->claim, unit_cost_bytes(&die));
		if (!die.addr || dwarf_tag(&die) == DW_TAG_invalid)
			index->lacks_units = true;
		else if (map_code_of(&die, index->units->len, index->code, &index->claim))
			g_array_append_vals(index->units, &(Dwarf_Off){ dwarf_dieoffset(&die) }, 1);
		if (passed % UNITS_BETWEEN_PAGE_DROPS == 0)
			file_view_drop_pages(index->elf->contents);
	}
	for (unit = NULL;
	     index->alt_dwarf && !index->claim.was_refused &&
	     dwarf_get_units(index->alt_dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
		claim_grow(&index->claim, unit_cost_bytes(&die));
	address_map_seal(index->code);
}

static int does_not_fit(struct error *err)
{
	return error_set(err, -ENOMEM,
			 "its debug information does not fit in memory; " RAISE_MEMORY_CAP);
}

static int read_index(struct source_index *index, const struct elf_file *alt, struct error *err)
{
	uint64_t bytes = dwarf_sections_cost_bytes(index->elf, DWARF_FOR_CODE) +
			 (alt ? dwarf_sections_cost_bytes(alt, DWARF_FOR_CODE) : 0);
	if (!claim_grow(&index->claim, bytes))
		return error_set(err, -ENOMEM,
				 "its debug information inflates to %s, which does not fit in "
				 "memory; " RAISE_MEMORY_CAP,
				 units_size((int64_t)bytes).text);

	int rc = dwarf_sections_open(index->elf, DWARF_FOR_CODE, err, &index->sections);
	if (rc == 0 && alt)
		rc = dwarf_sections_open(alt, DWARF_FOR_CODE, err, &index->alt_sections);
	if (rc == 0)
		rc = begin_reading(index, err);
	if (rc < 0)
		return rc;
	index_units(index);
	return index->claim.was_refused ? does_not_fit(err) : 0;
}

int source_index_open(const struct elf_file *elf, const struct elf_file *alt,
		      const struct claim *terms, struct error *err, struct source_index **out)
{
	struct source_index *index =
		NEW(struct source_index, .elf = elf, .units = ARRAY_OF(Dwarf_Off),
		    .code = address_map_new(), .oversized_unit = ADDRESS_UNMAPPED);
	index->claim = index->read_claim = claim_like(terms);
	index->trees = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)scope_tree_free);
	index->with_lines = g_hash_table_new(NULL, NULL);

	int rc = read_index(index, alt, err);
	file_view_drop_pages(elf->contents);
	if (rc < 0)
		source_index_close(index);
	else
		*out = index;
	return rc;
}

void source_index_close(struct source_index *index)
{
	if (!index)
		return;
	end_reading(index);
	g_hash_table_unref(index->trees);
	g_hash_table_unref(index->with_lines);
	address_map_free(index->code);
	g_array_unref(index->units);
	dwarf_sections_close(index->sections);
	dwarf_sections_close(index->alt_sections);
	claim_release(&index->claim);
	g_free(index);
}

/* NULL if there is no room for it. `ranges` is NULL unless the unit is a split one. */
static const struct scope_tree *tree_of(struct source_index *index, Dwarf_CU *unit,
					const struct split_ranges *ranges)
{
	struct scope_tree *tree = g_hash_table_lookup(index->trees, unit);
	if (tree || !claim_grow(&index->read_claim,
				(uint64_t)ABBREVIATIONS_OF_A_UNIT * LIBDW_ABBREVIATION_BYTES))
		return tree;

	Dwarf_Die die;
	dwarf_cu_die(unit, &die, NULL, NULL, NULL, NULL, NULL, NULL);
	tree = scope_tree_of_split(&die, ranges, &index->read_claim);
	if (tree)
		g_hash_table_insert(index->trees, unit, tree);
	if (ranges)
		split_units_drop_pages(index->split);
	file_view_drop_pages(index->elf->contents);
	return tree;
}

/* -ENOMEM if there is no room for them, and -EINVAL if they are damaged. */
static int read_lines(struct source_index *index, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	if (!dwarf_attr(unit, DW_AT_stmt_list, &attribute))
		return 0;

	struct line_cost cost = { 0 };
	if (!g_hash_table_contains(index->with_lines, unit->cu) &&
	    dwarf_formudata(&attribute, &offset) == 0)
		cost = line_cost_of(bytes_from(dwarf_sections_lines(index->sections), offset));
	if (!claim_grow(&index->read_claim, cost.kept_bytes + cost.passing_bytes))
		return -ENOMEM;
	g_hash_table_add(index->with_lines, unit->cu);

	Dwarf_Lines *lines;
	size_t count;
	int rc = dwarf_getsrclines(unit, &lines, &count);
	claim_shrink(&index->read_claim, cost.passing_bytes);
	return rc == 0 ? 0 : -EINVAL;
}

static void move_to_declaration(Dwarf_Die *die)
{
	for (int i = 0; i < MAX_REFERENCES; i++) {
		Dwarf_Attribute link;
		Dwarf_Die target;
		if ((!dwarf_attr(die, DW_AT_abstract_origin, &link) &&
		     !dwarf_attr(die, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, &target))
			return;
		*die = target;
	}
}

static void prepend_name(GString *name, const char *part)
{
	g_string_prepend_len(name, part, strnlen(part, MAX_NAME_BYTES));
}

/* gcc gives no linkage name to a function that other units cannot see, such as a lambda or
 * std::vector<Local>::push_back, so its full name has to be put together from its scopes. */
static char *qualified_name(struct source_index *index, Dwarf_Die die)
{
	const char *own_name = dwarf_diename(&die);
	if (!own_name || !*own_name)
		return NULL;

	GString *name = g_string_new(NULL);
	prepend_name(name, own_name);
	for (int i = 0; i < MAX_QUALIFIERS; i++) {
		move_to_declaration(&die);
		const struct scope_tree *tree = tree_of(index, die.cu, NULL);
		if (!tree || !scope_tree_parent(tree, &die, &die))
			break;

		const char *part = dwarf_diename(&die);
		if (!part || !*part)
			part = dwarf_tag(&die) == DW_TAG_namespace ? "(anonymous namespace)"
								   : "{unnamed type}";
		prepend_name(name, "::");
		prepend_name(name, part);
	}
	return g_string_free(g_string_truncate(name, MAX_NAME_BYTES), FALSE);
}

static const char *function_name(struct source_index *index, Dwarf_Die *die, GStringChunk *strings)
{
	Dwarf_Attribute attribute;
	const char *symbol = dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));

	g_autofree char *name = symbol && is_mangled(symbol) ? demangle(symbol) : NULL;
	if (!name)
		name = qualified_name(index, *die);
	return name ? g_string_chunk_insert(strings, name) : NULL;
}

static struct symbol position(const char *file, uint64_t line, GStringChunk *strings)
{
	if (!file || !*file)
		return (struct symbol){ 0 };
	return (struct symbol){
		.file = g_string_chunk_insert_len(strings, file, strnlen(file, PATH_MAX)),
		.line = line <= INT_MAX ? line : 0,
	};
}

static struct symbol position_of_address(Dwarf_Die *unit, uint64_t address, GStringChunk *strings)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0;

	dwarf_lineno(row, &line);
	return position(dwarf_linesrc(row, NULL, NULL), line, strings);
}

static struct symbol position_of_call(Dwarf_Die *unit, Dwarf_Die *call, GStringChunk *strings)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file;
	Dwarf_Word line = 0;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) != 0 ||
	    dwarf_getsrcfiles(unit, &files, NULL) != 0)
		return (struct symbol){ 0 };
	dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
	return position(dwarf_filesrc(files, file, NULL, NULL), line, strings);
}

static int damaged(struct error *err)
{
	return error_set(err, -EINVAL,
			 "part of its DWARF is damaged, or too new for libdw; "
			 "install or build the file again");
}

static bool is_skeleton(Dwarf_Die *unit)
{
	uint8_t type = 0;
	dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
	return type == DW_UT_skeleton;
}

/* A skeleton has the lines, and its split unit the scopes. Without that unit, `missing` says why,
 * and the skeleton's own have to do: clang can leave the inlined calls there too. */
static const struct scope_tree *scopes_of(struct source_index *index, Dwarf_Die *unit,
					  struct error *missing)
{
	if (!is_skeleton(unit))
		return tree_of(index, unit->cu, NULL);
	if (!index->split)
		index->split =
			split_units_new(&index->elf->module, index->sections, &index->read_claim);

	const struct split_unit *split = split_units_find(index->split, unit, missing);
	return split ? tree_of(index, split->entry.cu, &split->ranges)
		     : tree_of(index, unit->cu, NULL);
}

static int look_in_unit(struct source_index *index, Dwarf_Off offset, uint64_t address,
			GStringChunk *strings, GArray *symbols, struct error *err)
{
	Dwarf_Die unit;
	if (!dwarf_offdie(index->dwarf, offset, &unit))
		return damaged(err);
	struct error missing = { 0 };
	const struct scope_tree *tree = scopes_of(index, &unit, &missing);
	int lines_rc = tree ? read_lines(index, &unit) : -ENOMEM;
	if (lines_rc == -ENOMEM)
		return does_not_fit(err);

	guint known = symbols->len;
	struct symbol symbol = { 0 };
	if (!scope_tree_is_overlaid(tree, address))
		symbol = position_of_address(&unit, address, strings);

	Dwarf_Die scope;
	for (bool found = scope_tree_find(tree, address, &scope); found;
	     found = scope_tree_parent(tree, &scope, &scope)) {
		symbol.function = function_name(index, &scope, strings);
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			break;
		symbol.inlined = true;
		g_array_append_val(symbols, symbol);
		symbol = position_of_call(&unit, &scope, strings);
	}
	g_array_append_val(symbols, symbol);

	/* A name may lack its qualifiers. */
	if (index->read_claim.was_refused) {
		g_array_set_size(symbols, known);
		return does_not_fit(err);
	}
	if (missing.code)
		return error_set(err, -ENOTSUP, "%s", missing.text);
	return lines_rc < 0 || scope_tree_is_damaged(tree) ? damaged(err) : 0;
}

int source_index_lookup(struct source_index *index, uint64_t address, GStringChunk *strings,
			GArray *symbols, struct error *err)
{
	uint32_t number = address_map_find(index->code, address);
	if (number == ADDRESS_UNMAPPED)
		return index->lacks_units ? damaged(err) : 0;
	if (number == index->oversized_unit)
		return does_not_fit(err);

	Dwarf_Off offset = g_array_index(index->units, Dwarf_Off, number);
	for (;;) {
		bool has_other_units = index->read_claim.bytes > 0;
		int rc = index->dwarf ? 0 : begin_reading(index, err);
		if (rc == 0)
			rc = look_in_unit(index, offset, address, strings, symbols, err);
		if (rc != -ENOMEM)
			return rc;
		end_reading(index);
		if (!has_other_units) {
			index->oversized_unit = number;
			return rc;
		}
	}
}
