/* Symbol tables and DWARF, to functions, files and lines. */
#include "symbols/names.h"

#include "support/fuzz.h"
#include "symbols/elf_file.h"

#define MOST_FUNCTIONS 8

/* Every format relies on one symbol at least, and on the last not being inlined. */
static bool check_location(struct location location)
{
	g_assert_cmpuint(location.symbol_count, >, 0);
	for (uint32_t i = 0; i < location.symbol_count; i++) {
		const struct symbol *symbol = &location.symbols[i];
		g_assert_true(symbol->inlined == (i + 1 < location.symbol_count));
		g_assert_true(!symbol->function || strlen(symbol->function) > 0);
		g_assert_true(!symbol->file || strlen(symbol->file) > 0);
	}
	return location.symbols->function && location.symbols->line;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	const struct module_file *file = scratch_module(data, size);
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	AUTO(names_close) struct names *names = names_open(file);
	struct elf_function function;
	size_t cursor = 0;
	bool found = false;

	for (int i = 0;
	     elf && i < MOST_FUNCTIONS && elf_file_next_function(elf, &cursor, &function); i++) {
		uint64_t offset = 0;
		elf_file_offset_of(elf, function.address, &offset);
		for (uint64_t quarter = 0; quarter < 4; quarter++)
			found |= check_location(
				names_lookup(names, offset + function.size / 4 * quarter));
	}
	return found;
}

static void seed_with_empty_name(const char *path, const char *name)
{
	g_autofree char *image = NULL;
	size_t size;

	g_assert_true(g_file_get_contents(path, &image, &size, NULL));
	for (char *found; (found = memmem(image, size, name, strlen(name) + 1));)
		*found = '\0';
	seed(image, size);
}

void fuzz_seeds(void)
{
	seed_with_empty_name(FUZZ_FIXTURES "debug-frame.so", "exported");
	seed_file(FUZZ_FIXTURES "go_table.so");
	seed_file(FUZZ_FIXTURES "debug-frame.so");
	seed_file(FUZZ_FIXTURES "classes.so");
}
