#include "symbols/names.h"

#include "base/page.h"
#include "symbols/debug_file.h"
#include "symbols/debug_section.h"
#include "symbols/demangle.h"
#include "symbols/source_index.h"
#include "symbols/symbol_table.h"

enum file_role {
	FILE_MODULE,
	FILE_DEBUG,
	FILE_EMBEDDED,
	FILE_ROLES
};

struct names {
	struct module_file module;
	struct elf_file *files[FILE_ROLES]; /* any may be NULL */
	struct elf_file *alt;
	struct symbol_table *symbol_table; /* NULL until the first lookup */
	struct symbol_table *variables;	   /* likewise */
	struct source_index *source_index; /* or NULL */
	GArray *result;			   /* of struct symbol */
	GStringChunk *result_strings;
};

struct names *names_open(const struct module_file *file)
{
	struct names *names = g_new0(struct names, 1);
	names->module = *file;
	names->files[FILE_MODULE] = elf_file_open(file);
	names->result = g_array_new(FALSE, TRUE, sizeof(struct symbol));
	names->result_strings = g_string_chunk_new(512);
	return names;
}

void names_close(struct names *names)
{
	if (!names)
		return;
	source_index_close(names->source_index);
	symbol_table_free(names->symbol_table);
	symbol_table_free(names->variables);
	elf_file_close(names->alt);
	for (int role = 0; role < FILE_ROLES; role++)
		elf_file_close(names->files[role]);
	g_array_unref(names->result);
	g_string_chunk_free(names->result_strings);
	g_free(names);
}

const char *names_build_id(const struct names *names)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	return elf ? elf_file_build_id(elf) : NULL;
}

static void load(struct names *names)
{
	const struct elf_file *elf = names->files[FILE_MODULE];

	if (!debug_section_exists(elf, "info"))
		names->files[FILE_DEBUG] = debug_file_fetch(&names->module, elf);
	if (!names->files[FILE_DEBUG])
		names->files[FILE_EMBEDDED] = debug_file_open_embedded(elf);
	names->symbol_table = symbol_table_new(names->files, FILE_ROLES);

	const struct elf_file *dwarf = names->files[FILE_DEBUG] ?: elf;
	if (debug_section_exists(dwarf, "info")) {
		names->alt = debug_file_fetch_alt(&names->module, dwarf);
		names->source_index = source_index_open(dwarf, names->alt);
	}
}

static void name_address(struct names *names, uint64_t address)
{
	if (!names->symbol_table)
		load(names);
	if (names->source_index)
		source_index_lookup(names->source_index, address, names->result_strings,
				    names->result);

	/* DWARF has the name that a library uses inside, such as _IO_new_fopen for fopen. */
	const char *symbol = symbol_table_find(names->symbol_table, address);
	g_autofree char *function = symbol ? demangle(symbol) : NULL;
	if (!function)
		return;
	g_array_set_size(names->result, MAX(names->result->len, 1));
	g_array_index(names->result, struct symbol, names->result->len - 1).function =
		g_string_chunk_insert(names->result_strings, function);
}

struct location names_lookup(struct names *names, uint64_t file_offset)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	uint64_t address = file_offset;

	g_array_set_size(names->result, 0);
	g_string_chunk_clear(names->result_strings);
	if (elf && elf_file_address_of(elf, file_offset, &address))
		name_address(names, address);

	g_array_set_size(names->result, MAX(names->result->len, 1));
	return (struct location){
		.offset = address,
		.symbol_count = names->result->len,
		.symbols = &g_array_index(names->result, struct symbol, 0),
	};
}

bool names_lookup_variable(struct names *names, uint64_t file_offset, uint64_t distance,
			   char **name)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	uint64_t address;

	/* A mapping's first page may begin in another segment, or end before its own begins. */
	if (!elf || (!elf_file_address_of(elf, file_offset + PAGE_BYTES - 1, &address) &&
		     !elf_file_address_of(elf, file_offset, &address)))
		return false;
	address = (address & -PAGE_BYTES) + distance;
	if (!elf_file_loads(elf, address))
		return false;

	if (!names->symbol_table)
		load(names);
	if (!names->variables)
		names->variables = symbol_table_of_variables(names->files, FILE_ROLES);
	const char *symbol = symbol_table_find(names->variables, address);
	*name = symbol ? demangle(symbol) : NULL;
	return true;
}
