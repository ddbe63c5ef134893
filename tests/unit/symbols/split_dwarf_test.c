#include <sys/inotify.h>

#include "support/deadline.h"
#include "symbols/specimen.h"

#define WITHOUT_SPLIT_UNIT "outer:@inner"

TestSuite(split_dwarf, .init = set_deadline);

static void install(const struct specimen *program, const char *fixture, const char *suffix,
		    const char *inside)
{
	g_autofree char *name = g_strconcat(fixture, suffix, NULL);
	fixture_install(name, program->root, inside);
}

static void expect_site(const struct specimen *program, const char *fixture, const char *expected)
{
	const char *described = specimen_describe(program, fixture_site(fixture, 0));
	cr_expect_str_eq(described, expected, "%s gives %s", fixture, described);
}

Test(split_dwarf, a_dwo_file_where_it_was_built_gives_inlined_calls)
{
	const char *fixtures[] = { "gcc-split4", "gcc-split5", "gcc-split-zlib", "clang-split4",
				   "clang-split5" };

	for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
		AUTO(specimen_free) struct specimen *program = specimen_new(fixtures[i]);
		g_autofree char *name =
			g_strconcat(SYMBOL_FIXTURES "/", fixtures[i], "-second.dwo", NULL);
		g_autofree char *built = g_canonicalize_filename(name, NULL);

		install(program, fixtures[i], "-second.dwo", built);
		expect_site(program, fixtures[i], INLINED_CALLS);
	}
}

Test(split_dwarf, a_package_beside_the_module_gives_inlined_calls)
{
	const char *fixtures[] = { "gcc-split4", "clang-split4", "clang-split5" };

	for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
		AUTO(specimen_free) struct specimen *program = specimen_new(fixtures[i]);

		install(program, fixtures[i], ".dwp", "/bin/program.dwp");
		expect_site(program, fixtures[i], INLINED_CALLS);
	}
}

Test(split_dwarf, a_dwo_file_is_found_beside_the_module_and_in_a_debug_directory)
{
	AUTO(specimen_free) struct specimen *beside = specimen_new("gcc-split5");
	install(beside, "gcc-split5", "-second.dwo", "/bin/gcc-split5-second.dwo");
	expect_site(beside, "gcc-split5", INLINED_CALLS);

	AUTO(specimen_free) struct specimen *apart = specimen_new("gcc-split5");
	apart->search.directories = (char *[]){ SYMBOL_FIXTURES, NULL };
	expect_site(apart, "gcc-split5", INLINED_CALLS);
}

Test(split_dwarf, files_of_another_build_are_not_used)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc-split4");

	install(program, "clang-split4", ".dwp", "/bin/program.dwp");
	install(program, "clang-split4", "-second.dwo", "/bin/gcc-split4-second.dwo");
	expect_site(program, "gcc-split4", WITHOUT_SPLIT_UNIT);
}

Test(split_dwarf, a_dwo_file_outside_the_targets_root_is_never_opened)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc-split-unread");
	AUTO(close) int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char events[256];

	cr_assert_geq(
		inotify_add_watch(watch, SYMBOL_FIXTURES "/gcc-split-unread-second.dwo", IN_OPEN),
		0);
	expect_site(program, "gcc-split-unread", WITHOUT_SPLIT_UNIT);
	cr_expect_eq(read(watch, events, sizeof(events)), -1);
}

Test(split_dwarf, all_of_its_memory_is_claimed_and_given_back)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc-split-zlib");
	uint64_t site = fixture_site("gcc-split-zlib", 0);
	struct symbol_memory memory = { 0 };
	bool was_short = false;

	install(program, "gcc-split-zlib", "-second.dwo", "/bin/gcc-split-zlib-second.dwo");
	program->search.memory = &memory;
	for (uint64_t kib = 8; kib < 256; kib += 8) {
		memory.quota.limit_bytes = kib << 10;
		const char *described = specimen_describe(program, site);
		was_short |= strcmp(described, "outer") == 0;
		cr_expect(strcmp(described, "outer") == 0 || strcmp(described, INLINED_CALLS) == 0,
			  "got %s", described);
		cr_expect_eq(memory.quota.used_bytes, 0);
	}
	cr_expect(was_short);
	expect_names(program, site, INLINED_CALLS);
}
