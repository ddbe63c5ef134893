#include <criterion/criterion.h>

#include "snapshot/warning.h"

static char *worded(enum warning_kind kind, struct warning_values values)
{
	g_autoptr(GArray) warnings = warnings_new();
	warnings_add(warnings, kind, values);
	return g_strdup(warning_at(warnings, 0)->text);
}

#define EXPECT_WORDS(expected, kind, ...)                                                          \
	do {                                                                                       \
		g_autofree char *text = worded(kind, (struct warning_values){ __VA_ARGS__ });      \
		cr_expect_str_eq(text, expected);                                                  \
	} while (0)

Test(warning, every_kind_is_a_whole_sentence_whatever_its_numbers)
{
	for (enum warning_kind kind = 0; kind < WARNING_KINDS; kind++) {
		for (int64_t n = 0; n < 9; n++) {
			g_autofree char *text = worded(
				kind, (struct warning_values){ { n, n, n, n, n }, { "a.", "b" } });
			cr_expect(g_str_has_suffix(text, ".") && !strpbrk(text, "{|}"), "%s", text);
		}
	}
}

Test(warning, numbers_choose_the_words)
{
	EXPECT_WORDS("Child process 7 was not profiled; use --follow-forks for that.",
		     WARNING_UNPROFILED_CHILDREN, { 1, 0, CHILDREN_NOT_FOLLOWED }, { "7" });
	EXPECT_WORDS("Child processes 7, 8 and 3 more were not profiled: probes could not be "
		     "placed, or not in time.",
		     WARNING_UNPROFILED_CHILDREN, { 5, 3, CHILDREN_NOT_PROBED }, { "7, 8" });
	EXPECT_WORDS("Allocations were not seen for 250ms after a thread woke.", WARNING_GAP,
		     .numbers = { 250000000, AFTER_WAKE });
}

Test(warning, a_name_stays_text)
{
	EXPECT_WORDS("Allocations were not seen for 250ms after /{size0}|%s} was loaded.",
		     WARNING_GAP, { 250000000, AFTER_LOAD }, { "/{size0}|%s}" });
}

Test(warning, the_sentence_of_an_old_capture_is_known_by_its_start)
{
	g_autoptr(GArray) warnings = warnings_new();

	WARN(warnings, WARNING_SENTENCE,
	     .names = { "In the base: The figures are estimates, from one sample in every 1 B" });
	cr_expect_not(warnings_remove(warnings, WARNING_ESTIMATES));
	WARN(warnings, WARNING_SENTENCE,
	     .names = { "The figures are estimates, from one sample in every 1 B" });
	cr_expect(warnings_remove(warnings, WARNING_ESTIMATES));
	cr_expect_eq(warnings->len, 1);
}
