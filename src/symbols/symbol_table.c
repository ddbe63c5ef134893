#include "symbols/symbol_table.h"

#include <glib.h>
#include <string.h>

#include "symbols/address_map.h"

#define RANKED_BYTES 255

struct symbol_table {
	struct address_map *map; /* to indexes of `names` */
	GPtrArray *names;
};

struct candidate {
	const char *name;
	uint64_t address;
	uint32_t size;
	uint32_t obscurity; /* among aliases, the lowest wins */
};

/* Prefers the name that a programmer would have written: free over cfree and __libc_free. */
static uint32_t obscurity_of(const struct elf_function *function)
{
	const char *name = function->name;
	uint32_t underscores = 0;
	while (underscores < RANKED_BYTES && name[underscores] == '_')
		underscores++;

	size_t length = strnlen(name, RANKED_BYTES);
	const char *version = memchr(name, '@', length);
	if (version)
		length = version - name;
	return (function->binding == STB_LOCAL) << 16 | underscores << 8 | length;
}

static void add_candidates(GArray *candidates, const struct elf_file *elf, bool variables)
{
	__auto_type next = variables ? elf_file_next_variable : elf_file_next_function;
	struct elf_function function;

	for (size_t cursor = 0; elf && next(elf, &cursor, &function);) {
		/* An indirect function's symbol covers its resolver, not the function. */
		if (function.type == STT_GNU_IFUNC || function.size == 0 ||
		    function.size > UINT32_MAX)
			continue;
		struct candidate candidate = { function.name, function.address, function.size,
					       obscurity_of(&function) };
		g_array_append_val(candidates, candidate);
	}
}

/* Whatever should win an address comes last: the inner of two functions, then the better name. */
static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;
	if (a->obscurity != b->obscurity)
		return a->obscurity > b->obscurity ? -1 : 1;
	return strncmp(b->name, a->name, RANKED_BYTES);
}

static struct symbol_table *make_table(struct elf_file *const *files, size_t file_count,
				       bool variables)
{
	GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
	for (size_t i = 0; i < file_count; i++)
		add_candidates(candidates, files[i], variables);
	g_array_sort(candidates, compare_candidates);

	struct symbol_table *table = g_new0(struct symbol_table, 1);
	table->map = address_map_new();
	table->names = g_ptr_array_sized_new(candidates->len);
	for (uint32_t i = 0; i < candidates->len; i++) {
		const struct candidate *next = &g_array_index(candidates, struct candidate, i);
		address_map_add(table->map, next->address, next->address + next->size, i);
		g_ptr_array_add(table->names, (void *)next->name);
	}
	g_array_unref(candidates);
	address_map_seal(table->map);
	return table;
}

struct symbol_table *symbol_table_new(struct elf_file *const *files, size_t file_count)
{
	return make_table(files, file_count, false);
}

struct symbol_table *symbol_table_of_variables(struct elf_file *const *files, size_t file_count)
{
	return make_table(files, file_count, true);
}

void symbol_table_free(struct symbol_table *table)
{
	if (!table)
		return;
	address_map_free(table->map);
	g_ptr_array_unref(table->names);
	g_free(table);
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	uint32_t index = address_map_find(table->map, address);
	return index == ADDRESS_UNMAPPED ? NULL : g_ptr_array_index(table->names, index);
}
