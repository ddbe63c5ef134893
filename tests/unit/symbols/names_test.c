#include "support/deadline.h"
#include "symbols/specimen.h"

TestSuite(names, .init = set_deadline);

static void expect_first_site(const char *fixture, const char *expected)
{
	AUTO(specimen_free) struct specimen *program = specimen_new(fixture);
	const char *described = specimen_describe(program, fixture_site(fixture, 0));
	cr_expect_str_eq(described, expected, "%s gives %s", fixture, described);
}

Test(names, inlined_calls_are_named_in_every_form_of_dwarf)
{
	const char *fixtures[] = { "gcc",     "gcc-dwarf4", "gcc-zlib", "gcc-zdebug",	"gcc-zstd",
				   "gcc-lto", "gcc-static", "clang",	"clang-dwarf4", "musl" };
	for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++)
		expect_first_site(fixtures[i], INLINED_CALLS);
}

Test(names, cxx_functions_have_their_namespaces)
{
	expect_first_site("clang++", "shop::(anonymous namespace)::Coin::flip():@flip < "
				     "shop::Till<int>::count(int):@count < shop::open(int):@open");
	expect_first_site("g++", "shop::(anonymous namespace)::Coin::flip:@flip < "
				 "shop::Till<int>::count(int):@count < shop::open(int):@open");
}

Test(names, rust_functions_have_their_modules_and_no_hash)
{
	const char *expected = "modules::shop::here:@here < modules::shop::open:@open";
	expect_first_site("rust-legacy", expected);
	expect_first_site("rust-v0", expected);
}

Test(names, a_discarded_function_lends_neither_name_nor_line)
{
	expect_first_site("gcc-discarded", "main");
}

Test(names, the_offset_is_the_elf_address)
{
	AUTO(specimen_free) struct specimen *fixed = specimen_new("gcc-dwarf4");
	AUTO(names_close) struct names *names = names_open(&fixed->file);
	uint64_t site = fixture_site("gcc-dwarf4", 0);

	cr_expect_eq(names_lookup(names, site).offset, 0x400000 + site);
}

Test(names, the_build_id_is_the_one_that_readelf_shows)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc");
	AUTO(names_close) struct names *names = names_open(&program->file);
	g_autofree char *notes = command_output("readelf -n " SYMBOL_FIXTURES "/gcc");
	g_autofree char *line = g_strdup_printf("Build ID: %s\n", names_build_id(names));

	cr_expect_not_null(strstr(notes, line));
}

Test(names, a_stripped_function_does_not_take_its_neighbours_name)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.stripped");

	expect_names(program, fixture_site("gcc", 1), "exported");
	expect_names(program, fixture_site("gcc", 0), "?");
}

Test(names, minidebuginfo_names_functions)
{
	AUTO(specimen_free) struct specimen *program = specimen_new("gcc.mini");
	expect_names(program, fixture_site("gcc", 0), "outer");
}

Test(names, libc_functions_have_their_public_names_and_their_lines)
{
	const char *cases[][3] = {
		{ "cfree", "free", "malloc.c" },
		{ "__strdup", "strdup", "strdup.c" },
		{ "fopen64", "fopen", "iofopen.c" },
		{ "__libc_start_main", "__libc_start_main", "libc-start.c" },
	};
	AUTO(specimen_free) struct specimen *libc = specimen_new(SYSTEM_LIBC);
	AUTO(names_close) struct names *names = names_open(&libc->file);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		uint64_t address = specimen_function(libc, cases[i][0]).address;
		struct location location = names_lookup(names, specimen_offset(libc, address));
		const struct symbol *outer = &location.symbols[location.symbol_count - 1];
		cr_expect_str_eq(outer->function, cases[i][1]);
		cr_expect(outer->file && g_str_has_suffix(outer->file, cases[i][2]),
			  "%s is in %s; is libc6-dbg installed?", outer->function, outer->file);
	}
}

Test(names, a_file_that_cannot_be_read_names_nothing)
{
	AUTO(names_close) struct names *names = names_open(&(struct module_file){ .fd = -1 });
	struct location location = names_lookup(names, 0x1234);

	cr_expect_null(names_build_id(names));
	cr_expect_eq(location.offset, 0x1234);
	cr_assert_eq(location.symbol_count, 1);
	cr_expect_null(location.symbols[0].function);
}
