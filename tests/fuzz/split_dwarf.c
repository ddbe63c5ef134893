/* A module's .dwo file or .dwp package, to its inlined calls. */
#include <fcntl.h>

#include "support/fuzz.h"
#include "symbols/elf_file.h"
#include "symbols/names.h"

/* Whether any of its code is an inlined call. */
static bool name_all_code(const char *fixture)
{
	AUTO(close) int fd = open(fixture, O_RDONLY | O_CLOEXEC);
	AUTO(close) int root_fd = open(scratch_path("."), O_PATH | O_CLOEXEC);
	struct module_file file = { fd, root_fd, .path = "/module" };
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(&file);
	AUTO(names_close) struct names *names = names_open(&file);
	const Elf64_Shdr *code = elf_file_section(elf, ".text");
	bool found = false;

	for (uint64_t at = 0; at < code->sh_size; at += 4) {
		struct location location = names_lookup(names, code->sh_offset + at);
		g_assert_cmpuint(location.symbol_count, >, 0);
		g_assert_false(location.symbols[location.symbol_count - 1].inlined);
		found |= location.symbols->inlined;
	}
	return found;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	scratch_write("module.dwp", data, size);
	return name_all_code(FUZZ_FIXTURES "split4.so") || name_all_code(FUZZ_FIXTURES "split5.so");
}

void fuzz_seeds(void)
{
	seed_file(FUZZ_FIXTURES "split4.dwp");
	seed_file(FUZZ_FIXTURES "split5.so-scattered.dwo");
}
