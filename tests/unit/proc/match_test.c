#include "proc/match.h"

#include <criterion/criterion.h>
#include <glib.h>

Test(match, a_cgroup_takes_in_those_below_it_however_it_is_written)
{
	const char *const patterns[] = { "/a/b", "a/b/", "//a//b", "/a/./c/../b", "/a/[b]" };

	for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
		cr_expect(match_cgroup(patterns[i], "/a/b"), "%s", patterns[i]);
		cr_expect(match_cgroup(patterns[i], "/a/b/c"), "%s", patterns[i]);
		cr_expect_not(match_cgroup(patterns[i], "/a/bc"), "%s", patterns[i]);
		cr_expect_not(match_cgroup(patterns[i], "/a"), "%s", patterns[i]);
	}
}
