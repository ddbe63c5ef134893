/* Suppression files, and their patterns against names. */
#include "leaks/suppressions.h"

#include "support/fuzz.h"

/* The same rule in GLib's patterns, in which `?` would be special too. */
static void check_match(const char *pattern, const char *name)
{
	bool matches = suppression_matches(pattern, name);
	if (strchr(pattern, '?') || !g_str_is_ascii(pattern) || !g_str_is_ascii(name))
		return;

	const char *body = pattern + (*pattern == '^');
	bool is_at_end = g_str_has_suffix(body, "$");
	g_autofree char *glob =
		g_strdup_printf("%s%.*s%s", body == pattern ? "*" : "",
				(int)strlen(body) - is_at_end, body, is_at_end ? "" : "*");
	g_assert_cmpint(matches, ==, g_pattern_match_simple(glob, name));
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) again = g_ptr_array_new_with_free_func(g_free);
	struct error err;

	int rc = suppressions_parse((const char *)data, size, &err, patterns);
	if (rc < 0) {
		check_refusal(rc, &err);
		g_assert_cmpuint(patterns->len, ==, 0);
		return false;
	}
	for (guint i = 0; i < patterns->len; i++) {
		/* An empty one would hide every leak. */
		g_assert_true(*(const char *)patterns->pdata[i]);
		check_match(patterns->pdata[i], patterns->pdata[0]);
	}

	if (g_utf8_validate_len((const char *)data, size, NULL)) {
		g_autoptr(GString) saved = windows_text(data, size);
		g_assert_cmpint(suppressions_parse(saved->str, saved->len, &err, again), ==, 0);
		g_assert_cmpuint(again->len, ==, patterns->len);
		for (guint i = 0; i < patterns->len; i++)
			g_assert_cmpstr(again->pdata[i], ==, patterns->pdata[i]);
	}
	return patterns->len > 0;
}

void fuzz_seeds(void)
{
	static const char utf16[] = "\xff\xfel\0e\0a\0k\0:\0f";

	seed_text("# known\nleak:app::put\n\nLEAK : ^app*put$ # why\r\nleak:p*p\nleak:{lambda#1}");
	seed(utf16, sizeof(utf16));
}
