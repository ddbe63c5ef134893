#include "symbols/symbol_table.h"

#include <glib.h>
#include <string.h>

#include "symbols/address_map.h"

#define RANKED_BYTES 255

#define SYMBOL_KEPT_BYTES (RANGE_KEPT_BYTES + sizeof(char *))
#define SYMBOL_PEAK_BYTES (RANGE_PEAK_BYTES + sizeof(char *))
#define SYMBOLS_BETWEEN_PAGE_DROPS 65536

struct symbol_table {
	struct elf_file *const *files;
	size_t file_count;
	elf_symbol_reader *next;
	struct address_map *map; /* to indexes of `names`; NULL if there was no room */
	GPtrArray *names;
	struct claim claim;
};

struct ranked_symbol {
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

struct symbol_cursor {
	size_t file;
	size_t symbol;
	size_t yielded;
};

static bool next_sized(const struct symbol_table *table, struct symbol_cursor *cursor,
		       struct elf_function *out)
{
	for (; cursor->file < table->file_count; cursor->file++, cursor->symbol = 0) {
		const struct elf_file *elf = table->files[cursor->file];
		while (elf && table->next(elf, &cursor->symbol, out)) {
			/* An indirect function's symbol covers its resolver, not the function. */
			if (out->type == STT_GNU_IFUNC || out->size == 0 || out->size > UINT32_MAX)
				continue;
			if (++cursor->yielded % SYMBOLS_BETWEEN_PAGE_DROPS == 0)
				file_view_drop_pages(elf->contents);
			return true;
		}
	}
	return false;
}

static struct ranked_symbol candidate_of(const struct elf_function *function)
{
	return (struct ranked_symbol){ function->name, function->address, function->size,
				       obscurity_of(function) };
}

/* Whatever should win an address comes last: the inner of two functions, then the better name. */
static int compare_candidates(const void *left, const void *right)
{
	const struct ranked_symbol *a = left;
	const struct ranked_symbol *b = right;
	int by_place = COMPARE(a->address, b->address) ?: COMPARE(b->size, a->size);
	int by_rank = by_place ?: COMPARE(b->obscurity, a->obscurity);

	return by_rank ?: strncmp(b->name, a->name, RANKED_BYTES);
}

static void build_map(struct symbol_table *table, size_t count)
{
	GArray *candidates = g_array_sized_new(FALSE, FALSE, sizeof(struct ranked_symbol), count);
	struct elf_function function;
	for (struct symbol_cursor cursor = { 0 };
	     candidates->len < count && next_sized(table, &cursor, &function);) {
		struct ranked_symbol candidate = candidate_of(&function);
		g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_candidates);

	table->map = address_map_new();
	table->names = g_ptr_array_sized_new(candidates->len);
	FOR_EACH(const struct ranked_symbol, next, candidates) {
		address_map_add(table->map, next->address, next->address + next->size,
				table->names->len);
		g_ptr_array_add(table->names, (void *)next->name);
	}
	g_array_unref(candidates);
	address_map_seal(table->map);
}

struct symbol_table *symbol_table_new(struct elf_file *const *files, size_t file_count,
				      elf_symbol_reader *next, const struct claim *terms)
{
	struct symbol_table *table =
		NEW(struct symbol_table, files, file_count, next, .claim = claim_like(terms));

	struct symbol_cursor all = { 0 };
	struct elf_function function;
	while (next_sized(table, &all, &function))
		continue;
	if (claim_grow(&table->claim, all.yielded * SYMBOL_PEAK_BYTES)) {
		build_map(table, all.yielded);
		claim_shrink(&table->claim, all.yielded * (SYMBOL_PEAK_BYTES - SYMBOL_KEPT_BYTES));
	}
	return table;
}

void symbol_table_free(struct symbol_table *table)
{
	if (!table)
		return;
	address_map_free(table->map);
	g_clear_pointer(&table->names, g_ptr_array_unref);
	claim_release(&table->claim);
	g_free(table);
}

static const char *search_files(const struct symbol_table *table, uint64_t address)
{
	struct ranked_symbol best = { 0 };
	struct elf_function function;

	for (struct symbol_cursor cursor = { 0 }; next_sized(table, &cursor, &function);) {
		if (address < function.address || address >= function.address + function.size)
			continue;
		struct ranked_symbol candidate = candidate_of(&function);
		if (!best.name || compare_candidates(&candidate, &best) > 0)
			best = candidate;
	}
	return best.name;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	if (!table->map)
		return search_files(table, address);

	uint32_t index = address_map_find(table->map, address);
	return index == ADDRESS_UNMAPPED ? NULL : g_ptr_array_index(table->names, index);
}
