/* The sanitizers and the deadline are the main judges here. */
#include <signal.h>
#include <sys/mman.h>

#include "base/log.h"
#include "support/deadline.h"
#include "symbols/cfi.h"
#include "symbols/specimen.h"

#define ROUNDS 400

static void ignore_notice(const char *line G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

static void set_up(void)
{
	set_deadline();
	log_divert(ignore_notice, NULL);
}

TestSuite(damage, .init = set_up);

/* Returns how many places had a name. */
static unsigned query(struct names *names, struct cfi *cfi, uint64_t site)
{
	unsigned named = 0;

	for (uint64_t offset = site - 256; offset < site + 64; offset += 16) {
		struct hw_rule rule = cfi_rule(cfi, offset);
		struct location location = names_lookup(names, offset);
		if (rule.kind == HW_RULE_MISSING || location.symbol_count == 0 ||
		    location.symbols[location.symbol_count - 1].inlined)
			cr_assert_fail("a malformed answer at %#lx", offset);
		named += location.symbols[0].function != NULL;
	}
	return named;
}

/* Picks a section or header first, so that small tables are hit as often as large ones. */
static size_t pick_offset(GRand *random, const char *image)
{
	const Elf64_Ehdr *header = (const void *)image;
	int index = g_rand_int_range(random, 0, header->e_shnum);
	size_t header_offset = header->e_shoff + index * sizeof(Elf64_Shdr);
	const Elf64_Shdr *section = (const void *)(image + header_offset);

	if (index == 0)
		return g_rand_int_range(random, 0, 512);
	if (section->sh_type == SHT_NOBITS || section->sh_size == 0 || g_rand_int(random) % 8 == 0)
		return header_offset + g_rand_int_range(random, 0, sizeof(*section));
	return section->sh_offset + g_rand_int_range(random, 0, section->sh_size);
}

static void mutate(GRand *random, const char *image, int fd)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };

	for (int count = g_rand_int_range(random, 1, 40); count > 0; count--) {
		uint8_t run[8];
		memset(run,
		       g_rand_boolean(random) ? edges[g_rand_int(random) % sizeof(edges)]
					      : (uint8_t)g_rand_int(random),
		       sizeof(run));
		size_t size = g_rand_int(random) % 4 ? 1 : g_rand_int_range(random, 2, 9);
		g_assert(pwrite(fd, run, size, pick_offset(random, image)) > 0);
	}
}

static void survive_mutations(const char *fixture, const char *built_from)
{
	AUTO(specimen_free) struct specimen *program = specimen_new(fixture);
	g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(fixture));
	uint64_t site = fixture_site(built_from, 0);
	size_t size;
	g_autofree char *image = fixture_read(fixture, &size);
	unsigned rounds_with_names = 0;

	fixture_install("gcc.alt", program->root, "/usr/lib/debug/fixture.debug");
	for (int round = 0; round < ROUNDS; round++) {
		g_assert(pwrite(program->file.fd, image, size, 0) == (ssize_t)size);
		mutate(random, image, program->file.fd);
		AUTO(names_close) struct names *names = names_open(&program->file);
		AUTO(cfi_close) struct cfi *cfi = cfi_open(&program->file);
		rounds_with_names += query(names, cfi, site) > 0;

		/* And once more, behind the back of what has been checked and cached. */
		mutate(random, image, program->file.fd);
		query(names, cfi, site);
	}
	cr_expect_gt(rounds_with_names, ROUNDS / 2, "%s", fixture);
}

Test(damage, mutated_dwarf_is_survived)
{
	const char *fixtures[] = { "gcc-dwarf4", "gcc-zlib", "gcc-debug-frame", "g++", "clang++" };
	for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++)
		survive_mutations(fixtures[i], fixtures[i]);
}

Test(damage, mutated_links_and_embedded_symbols_are_survived)
{
	survive_mutations("gcc.dwz", "gcc");
	survive_mutations("gcc.mini", "gcc");
}

Test(damage, a_file_truncated_while_open_is_survived)
{
	uint64_t site = fixture_site("gcc", 0);

	for (off_t kept = 0; kept < 16000; kept += 1000) {
		AUTO(specimen_free) struct specimen *program = specimen_new("gcc");
		AUTO(names_close) struct names *names = names_open(&program->file);
		AUTO(cfi_close) struct cfi *cfi = cfi_open(&program->file);
		cr_assert_gt(query(names, cfi, site), 0);

		cr_assert_eq(ftruncate(program->file.fd, kept), 0);
		query(names, cfi, site);
		struct bytes image = program->elf->contents;
		cr_expect_eq(image.data[image.size - 40], 0);
	}
}

Test(damage, a_bus_error_elsewhere_still_kills, .signal = SIGBUS)
{
	signal(SIGBUS, SIG_DFL);
	int fd = memfd_create("own", MFD_CLOEXEC);
	cr_assert_eq(ftruncate(fd, 4096), 0);
	cr_assert_not_null(file_view_open(fd).data);
	const volatile char *unguarded = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);

	cr_assert_eq(ftruncate(fd, 0), 0);
	(void)*unguarded;
}
