#include "symbols/source_index.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "model/snapshot.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_image.h"
#include "symbols/scope_tree.h"

#define MAX_REFERENCES 16
#define MAX_QUALIFIERS 32

struct source_index {
	struct dwarf_image *image;
	struct dwarf_image *alt_image;
	GPtrArray *units;	  /* of Dwarf_CU */
	struct address_map *code; /* to indexes of `units` */
	GHashTable *trees;	  /* Dwarf_CU to scope_tree */
};

/* .debug_aranges would be quicker, but clang omits it and a mixed binary has only part of it. */
static void index_units(struct source_index *index)
{
	Dwarf *dwarf = dwarf_image_handle(index->image);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		if (die.addr && map_code_of(&die, index->units->len, index->code))
			g_ptr_array_add(index->units, unit);
	}
	address_map_seal(index->code);
}

struct source_index *source_index_open(const struct elf_file *elf, const struct elf_file *alt)
{
	struct dwarf_image *image = dwarf_image_open(elf);
	if (!image)
		return NULL;

	struct source_index *index = g_new0(struct source_index, 1);
	index->image = image;
	index->alt_image = alt ? dwarf_image_open(alt) : NULL;
	if (index->alt_image)
		dwarf_setalt(dwarf_image_handle(image), dwarf_image_handle(index->alt_image));
	index->units = g_ptr_array_new();
	index->code = address_map_new();
	index->trees = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)scope_tree_free);
	index_units(index);
	return index;
}

void source_index_close(struct source_index *index)
{
	if (!index)
		return;
	g_hash_table_unref(index->trees);
	address_map_free(index->code);
	g_ptr_array_unref(index->units);
	dwarf_image_close(index->image);
	dwarf_image_close(index->alt_image);
	g_free(index);
}

static Dwarf_Die first_entry(Dwarf_CU *unit)
{
	Dwarf_Die die;
	dwarf_cu_die(unit, &die, NULL, NULL, NULL, NULL, NULL, NULL);
	return die;
}

static const struct scope_tree *tree_of(struct source_index *index, Dwarf_CU *unit)
{
	struct scope_tree *tree = g_hash_table_lookup(index->trees, unit);
	if (!tree) {
		Dwarf_Die die = first_entry(unit);
		tree = scope_tree_new(&die);
		g_hash_table_insert(index->trees, unit, tree);
	}
	return tree;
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
		if (!scope_tree_parent(tree_of(index, die.cu), &die, &die))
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

void source_index_lookup(struct source_index *index, uint64_t address, GStringChunk *strings,
			 GArray *symbols)
{
	uint32_t number = address_map_find(index->code, address);
	if (number == ADDRESS_UNMAPPED)
		return;

	Dwarf_Die unit = first_entry(g_ptr_array_index(index->units, number));
	const struct scope_tree *tree = tree_of(index, unit.cu);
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
}
