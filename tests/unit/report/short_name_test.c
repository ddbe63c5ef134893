#include <criterion/criterion.h>

#include "report/text/short_name.h"
#include "report/text/styled.h"
#include "report/text/wrappers.h"

static void expect_short(const char *const (*cases)[2], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		g_autofree char *name = short_name(cases[i][0]);
		const char *wanted = cases[i][1] ?: cases[i][0];
		cr_expect_str_eq(name, wanted, "'%s' became '%s', not '%s'", cases[i][0], name,
				 wanted);
	}
}

Test(short_name, cpp_keeps_what_tells_functions_apart)
{
	static const char *const cases[][2] = {
		{ "app::Cache::put(std::basic_string<char> const&, int) const", "app::Cache::put" },
		{ "app::Pool<Session>::get()", "app::Pool<Session>::get" },
		{ "unsigned long app::sum<std::pair<int const, long> >(int)", "app::sum<..>" },
		{ "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int "
		  "const&>(int*)",
		  "std::vector::_M_realloc_insert" },
		{ "std::__cxx11::basic_string<char>::_M_mutate(unsigned long)",
		  "std::basic_string::_M_mutate" },
		{ "std::pair<int, bool> app::find<int>(int)", "app::find<int>" },
		{ "decltype (f({parm#1})) app::call<int>(int)", "app::call<int>" },
		{ "(anonymous namespace)::load[abi:cxx11](int) [clone .cold]", "load" },
		{ "serve(int)::{lambda(int, char)#2}::operator()(int, char) const",
		  "serve::{lambda#2}" },
		{ "operator new[](unsigned long, std::nothrow_t const&)", "operator new[]" },
		{ "Matrix::operator<(Matrix const&) const", "Matrix::operator<" },
		{ "Matrix::operator()(int) &&", "Matrix::operator()" },
		{ "Matrix::operator->()", "Matrix::operator->" },
		{ "Matrix::operator unsigned int() const", "Matrix::operator unsigned int" },
		{ "Log& operator<< <int>(Log&, int)", "operator<<<int>" },
		{ "void check<(3>2)>(int)", "check<(3>2)>" },
		{ "main::{unnamed type}::operator()", "main::{lambda}" },
		{ "cooperator(int)", "cooperator" },
	};
	expect_short(cases, G_N_ELEMENTS(cases));
}

Test(short_name, rust_goes_by_whose_code_it_is)
{
	static const char *const cases[][2] = {
		{ "app::main::{{closure}}::h0123456789abcdef", "app::main::{{closure}}" },
		{ "<app::Job as core::clone::Clone>::clone", "app::Job::clone" },
		{ "<alloc::vec::Vec<u8> as app::Encode>::encode", "app::Encode::encode" },
		{ "<T as alloc::string::ToString>::to_string",
		  "alloc::string::ToString::to_string" },
		{ "<&mut app::Out as core::fmt::Write>::write_str", "app::Out::write_str" },
		{ "<alloc::raw_vec::RawVec<u8>>::grow_one", "alloc::raw_vec::RawVec::grow_one" },
		{ "alloc::slice::<impl [T]>::to_vec", "alloc::slice::[T]::to_vec" },
		{ "app::<impl serde::Serialize for app::Row<T>>::serialize",
		  "app::Row::serialize" },
		{ "app::spawn::<fn(u8) -> alloc::string::String>", "app::spawn<..>" },
		{ "app::run::<u8>::{closure#0}", "app::run<u8>::{closure#0}" },
	};
	expect_short(cases, G_N_ELEMENTS(cases));
}

Test(short_name, other_names_stay_as_they_are)
{
	static const char *const cases[][2] = {
		{ "parse.constprop.0", "parse" },
		{ "main.(*Server).handle" },
		{ "py::<module>:/srv/app.py" },
		{ "JS:*<anonymous> /srv/app.js:3" },
		{ "<unknown>" },
		{ "unbalanced<int(" },
		{ "" },
	};
	expect_short(cases, G_N_ELEMENTS(cases));
}

Test(short_name, any_mix_of_brackets_gives_a_name_that_fits)
{
	static const char *const pieces[] = { "<",     ">",	"(",	 ")",  "::",
					      " as ",  "impl ", " for ", " ",  "operator",
					      "[abi:", "std::", "a",	 "->", "\u754c" };
	g_autoptr(GRand) random = g_rand_new_with_seed(4);

	for (int round = 0; round < 20000; round++) {
		g_autoptr(GString) name = g_string_new(NULL);
		for (int i = g_rand_int_range(random, 1, 12); i > 0; i--)
			g_string_append(name,
					pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);

		int width = g_rand_int_range(random, 0, 20);
		g_autofree char *shortened = short_name(name->str);
		g_autofree char *fitted = short_name_fit(shortened, width);
		if (!*shortened || !g_utf8_validate(fitted, -1, NULL) ||
		    styled_width(fitted) > width)
			cr_assert_fail("'%s' in %d columns became '%s'", name->str, width, fitted);
	}
}

Test(short_name, outer_namespaces_go_before_the_class_does)
{
	g_autofree char *fitted = short_name_fit("company::product::Cache<a::b>::put", 20);
	cr_expect_str_eq(fitted, "..Cache<a::b>::put");
}

Test(short_name, a_method_that_does_not_fit_goes_by_its_class)
{
	g_autofree char *with_path = short_name_gist("std::list::emplace_front", 12);
	g_autofree char *bare = short_name_gist("alloc::vec::Vec::push", 5);

	cr_expect_str_eq(with_path, "std::list");
	cr_expect_str_eq(bare, "Vec");
	cr_expect_null(short_name_gist("std::make_shared", 12));
}

Test(wrappers, plumbing_is_told_from_the_programs_own_code)
{
	static const struct {
		const char *name, *file;
		enum wrapper kind;
	} cases[] = {
		{ "operator new[]", NULL, WRAPPER_ALLOCATOR },
		{ "__GI___strdup", NULL, WRAPPER_ALLOCATOR },
		{ "__libc_calloc", NULL, WRAPPER_ALLOCATOR },
		{ "_PyMem_RawMalloc", NULL, WRAPPER_ALLOCATOR },
		{ "__rdl_alloc", NULL, WRAPPER_ALLOCATOR },
		{ "std::vector::push_back", NULL, WRAPPER_LIBRARY },
		{ "allocate", "/usr/include/c++/12/bits/new_allocator.h", WRAPPER_LIBRARY },
		{ "core::iter::collect", "iter.rs", WRAPPER_LIBRARY },
		{ "[u8]::to_vec_in", "library/alloc/src/slice.rs", WRAPPER_LIBRARY },
		{ "_start", NULL, WRAPPER_STARTUP },
		{ "clone", "clone.S", WRAPPER_STARTUP },
		{ "core::Engine::run", "engine.cpp", WRAPPER_NONE },
		{ "clone", "shape.cpp", WRAPPER_NONE },
		{ "start", NULL, WRAPPER_NONE },
		{ "malloc_report", NULL, WRAPPER_NONE },
		{ "stdio_open", NULL, WRAPPER_NONE },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		cr_expect_eq(wrapper_kind(cases[i].name, cases[i].file), cases[i].kind, "%s",
			     cases[i].name);
}
