#include <criterion/criterion.h>

#include "types/type_name.h"
#include "types/type_registry.h"

static void expect_tidy(const char *name, const char *expected)
{
	g_autofree char *tidy = type_name_tidy(name);
	cr_expect_str_eq(tidy, expected);
}

Test(type_names, defaults_and_inline_namespaces_go)
{
	expect_tidy(
		"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
		"std::string");
	expect_tidy("std::__1::basic_string<wchar_t, std::__1::char_traits<wchar_t> >",
		    "std::wstring");
	expect_tidy("A<std::set<int, std::less<int>, std::allocator<int> >, 3>::B",
		    "A<std::set<int>, 3>::B");
	expect_tidy("(anonymous namespace)::Job[abi:cxx11]", "Job");
}

Test(type_names, what_a_person_chose_stays)
{
	static const char *const names[] = {
		"std::set<int, std::greater<int>>", "std::set<int, std::less<void>>",
		"Pool<int, std::allocator<int>>",   "std::pair<int, std::allocator<int>>",
		"Call<void (*)(int, long)>",	    "my__1::Thing",
		"main::{lambda(int, int)#1}",	    "Empty<>",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		expect_tidy(names[i], names[i]);
}

Test(type_names, hostile_names_are_short_and_printable)
{
	g_autofree char *deep = g_strnfill(100000, '<');
	g_autoptr(GString) wide = g_string_new(NULL);

	for (int i = 0; i < 1000; i++)
		g_string_append(wide, "é\033");
	const char *const names[] = { deep, wide->str };
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *tidy = type_name_tidy(names[i]);
		cr_expect_leq(strlen(tidy), MOST_TYPE_NAME_BYTES);
		cr_expect(g_utf8_validate(tidy, -1, NULL) && !strchr(tidy, '\033'));
	}
}

static const char *name_of_size(struct type_registry *registry, uint64_t bytes)
{
	return registry->types[type_registry_of_size(registry, bytes)].name;
}

Test(type_names, sizes_are_exact_until_they_are_large_or_the_table_is_full)
{
	struct type_registry *registry = type_registry_new();

	cr_expect_str_eq(name_of_size(registry, 10008), "10,008-byte blocks");
	cr_expect_str_eq(name_of_size(registry, 65536), "65,536-byte blocks");
	cr_expect_str_eq(name_of_size(registry, 65537), "blocks of 64 to 128 KiB");
	cr_expect_str_eq(name_of_size(registry, 3 << 20), "blocks of 2 to 4 MiB");

	for (uint64_t bytes = 65535; bytes > 0; bytes--)
		type_registry_of_size(registry, bytes);
	cr_expect_str_eq(name_of_size(registry, 24), "blocks of 16 to 32 bytes");
	cr_expect_eq(type_registry_add(registry, (struct block_type){ .name = "Late" }), UNTYPED);
	type_registry_free(registry);
}
