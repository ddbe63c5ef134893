/* From a symbol to the name in a report's column. */
#include "report/text/short_name.h"

#include "base/text.h"
#include "report/text/styled.h"
#include "support/fuzz.h"
#include "symbols/demangle.h"

static void check_fits(const char *text, int width)
{
	g_assert_true(g_utf8_validate(text, -1, NULL));
	g_assert_cmpint(styled_width(text), <=, width);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autofree char *symbol = g_strndup((const char *)data, size);
	g_autofree char *function = demangle(symbol);
	if (!function)
		return false;
	g_assert_cmpuint(strlen(function), <=, MAX_NAME_BYTES);

	g_autofree char *printable = text_printable(function);
	g_autofree char *name = short_name(printable);
	g_assert_true(*name);
	g_assert_cmpuint(strlen(name), <=, strlen(printable));
	g_assert_true(g_utf8_validate(name, -1, NULL));

	for (int width = 0; width <= 64; width = 2 * width + 1) {
		g_autofree char *fitted = short_name_fit(name, width);
		g_autofree char *gist = short_name_gist(name, width);
		check_fits(fitted, width);
		check_fits(gist ?: "", width);
		if (styled_width(name) <= width)
			g_assert_cmpstr(fitted, ==, name);
	}
	return strcmp(name, symbol) != 0;
}

void fuzz_seeds(void)
{
	seed_text("_ZNSt6vectorIiSaIiEE9push_backERKi.isra.0");
	seed_text("_ZN3app4main17h0123456789abcdefE");
	seed_text("_RNvCs1234_3app4main");
	seed_text("void (anonymous namespace)::Pool<Item>::put[abi:cxx11]<std::pair<int, long> "
		  ">(int) const");
	seed_text("Log& operator<< <int>(Log&)::{lambda(int)#2}::operator()(int) && [clone .cold]");
	seed_text("<&mut alloc::vec::Vec<u8> as app::Encode>::encode::<fn(u8) -> u8>");
	seed_text("app::<impl serde::Serialize for app::Row<T>>::\xe5\x90\x8d");
}
