#include <criterion/criterion.h>
#include <glib.h>

#include "support/deadline.h"
#include "symbols/demangle.h"

TestSuite(demangle, .init = set_deadline);

static void expect_demangled(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(symbol);
	cr_expect_eq(g_strcmp0(name, expected), 0, "%.80s gives %.200s", symbol, name ?: "NULL");
}

Test(demangle, versions_and_clone_suffixes_go)
{
	expect_demangled("fopen@@GLIBC_2.2.5", "fopen");
	expect_demangled("grow.isra.0.part.12.cold", "grow");
	expect_demangled("_Znwm.cold", "operator new(unsigned long)");
	expect_demangled("_ZN4shop4open17h0123456789abcdefE.llvm.8812", "shop::open");
}

Test(demangle, other_names_stay_as_they_are)
{
	expect_demangled("runtime.mallocgc.1", "runtime.mallocgc.1");
	expect_demangled("_Reset", "_Reset");
	expect_demangled("i", "i");
}

Test(demangle, a_template_does_not_start_with_its_return_type)
{
	expect_demangled("_ZSt3maxIiERKT_S2_S2_", "std::max<int>(int const&, int const&)");
}

Test(demangle, a_very_long_symbol_keeps_its_name_and_loses_its_parameters)
{
	g_autofree char *parameters = g_strnfill(3000, 'i');
	g_autofree char *symbol = g_strconcat("_ZN4shop4openE", parameters, NULL);
	expect_demangled(symbol, "shop::open");
}

Test(demangle, a_broken_symbol_has_no_name)
{
	g_autofree char *pointers = g_strnfill(100000, 'P');
	g_autofree char *deep = g_strconcat("_Z1fI", pointers, "iE", NULL);

	expect_demangled(deep, NULL);
	expect_demangled("_ZN99shop", NULL);
	expect_demangled("_RNvB_1a", NULL);
	expect_demangled("@VERSION", NULL);
}

Test(demangle, a_symbol_that_would_take_years_is_given_up)
{
	/* Each parameter is a template of the one before it, twice. */
	g_autoptr(GString) doubling = g_string_new("_Z1f1AIiiE");
	for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
		g_string_append_printf(doubling, "S_IS%c_S%c_E", *id, *id);

	expect_demangled(doubling->str, NULL);
	expect_demangled("_RINvC1a1bFGzzzzzzzzzz_EuE", NULL);
	expect_demangled("_Z1fv", "f()");
}
