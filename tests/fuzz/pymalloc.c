/* A CPython's code and data, to the places of its allocator tables. */
#include "runtimes/python/pymalloc.h"

#include "support/fuzz.h"
#include "symbols/elf_file.h"

bool fuzz_one(const uint8_t *data, size_t size)
{
	const struct module_file *file = scratch_module(data, size);
	bool is_hidden = false;
	g_autofree struct pymalloc *found = pymalloc_find(file, &is_hidden);
	if (!found)
		return false;

	/* The gate's own code reads the tables, and anywhere in the data. */
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	g_assert_false(is_hidden);
	g_assert_cmpuint(found->data_end - found->data_start, <=,
			 elf_file_bytes_at(elf, found->data_start).size);
	for (size_t i = 0; i < PYMALLOC_DOMAINS; i++) {
		g_assert_cmpuint(found->tables[i] % sizeof(uint64_t), ==, 0);
		g_assert_cmpuint(elf_file_bytes_at(elf, found->tables[i]).size, >=,
				 sizeof(struct pymalloc_table));
	}
	return true;
}

void fuzz_seeds(void)
{
	seed_file(FUZZ_FIXTURES "python3.11.so");
	seed_file(FUZZ_FIXTURES "python3.12.so");
}
