#include <criterion/criterion.h>
#include <errno.h>

#include "leaks/suppressions.h"

#define BYTES(text) text, sizeof(text) - 1

/* The patterns with | between them, or the error. */
static void expect_parse(const char *text, size_t length, const char *expected)
{
	g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
	struct error err;

	if (suppressions_parse(text, length, &err, patterns) < 0) {
		cr_expect(g_str_has_prefix(err.text, expected), "%s", err.text);
		cr_expect_eq(patterns->len, 0);
		return;
	}
	g_ptr_array_add(patterns, NULL);
	g_autofree char *joined = g_strjoinv("|", (char **)patterns->pdata);
	cr_expect_str_eq(joined, expected);
}

Test(suppressions, a_file_reads_the_same_however_it_was_saved)
{
	static const char *const texts[] = {
		"leak:open\nleak:std::map<*>::at\n",
		"leak:open\r\nleak:std::map<*>::at",
		"leak:open\rleak:std::map<*>::at\r",
		"\xef\xbb\xbfleak:open\n\xef\xbb\xbfleak:std::map<*>::at\n",
		"# known\n\n  leak: open \t\n \n\t# too\nLEAK :std::map<*>::at # why\n\n",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		expect_parse(texts[i], strlen(texts[i]), "open|std::map<*>::at");

	expect_parse(BYTES("\xff\xfel\0e\0a\0k\0:\0x\0\r\0\n\0"), "x");
	expect_parse(BYTES("leak:{lambda()#1}"), "{lambda()#1}");
	expect_parse(NULL, 0, "");
}

Test(suppressions, a_bad_line_is_named_and_nothing_is_kept)
{
	expect_parse(BYTES("leak:a\r\n\r\nrace:b\r\n"), "line 3 is 'race:b'");
	expect_parse(BYTES("leak:a\nleak:\n"), "line 2 has no pattern");
	expect_parse(BYTES("{\n name\n Memcheck:Leak\n}"), "line 1 begins one of Valgrind's");
	expect_parse(BYTES("\177ELF\0\0"), "it is not text");
}

Test(suppressions, an_endless_file_is_refused)
{
	g_autoptr(GPtrArray) patterns = g_ptr_array_new();
	cr_expect_eq(suppressions_load("/dev/zero", &(struct error){ 0 }, patterns), -EFBIG);
}

static char *random_word(GRand *random, const char *letters, int most)
{
	char *word = g_malloc0(most + 1);
	for (int i = g_rand_int_range(random, 1, most + 1); i-- > 0;)
		word[i] = letters[g_rand_int_range(random, 0, (int)strlen(letters))];
	return word;
}

Test(suppressions, patterns_match_as_globs_with_open_ends)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < 20000; i++) {
		g_autofree char *middle = random_word(random, "ab*", 4);
		g_autofree char *name = random_word(random, "ab", 6);
		g_autofree char *pattern =
			g_strconcat(i & 1 ? "^" : "", middle, i & 2 ? "$" : "", NULL);
		g_autofree char *glob =
			g_strconcat(i & 1 ? "" : "*", middle, i & 2 ? "" : "*", NULL);
		cr_assert_eq(suppression_matches(pattern, name), g_pattern_match_simple(glob, name),
			     "%s on %s", pattern, name);
	}
	cr_expect_not(suppression_matches("*", NULL));
}
