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

static bool is_member(const char *pattern, const char *memberships)
{
	g_autoptr(GArray) cgroups = cgroup_parse(memberships, NULL);
	bool is_in = false;

	for (guint i = 0; i < cgroups->len; i++)
		is_in |= match_membership(pattern, &g_array_index(cgroups, struct cgroup, i));
	return is_in;
}

Test(match, a_cgroup_of_version_1_is_named_by_its_path_directory_or_line)
{
	const char *both = "5:name=systemd:/s\n4:memory:/m/n\n3:cpu,cpuacct:/c\n2:pids:/\n0::/u\n";
	const char *const in[] = { "/",
				   "/m",
				   "/sys/fs/cgroup",
				   "/sys/fs/cgroup/memory",
				   "/sys/fs/cgroup/memory/m/",
				   "/sys/fs/cgroup/memory/*/n",
				   "/sys/fs/cgroup/cpu,cpuacct/c",
				   "/sys/fs/cgroup/cpuacct/c",
				   "/sys/fs/cgroup/systemd/s",
				   "/sys/fs/cgroup/unified/u",
				   "4:memory:/m/n",
				   "5:name=systemd:/s",
				   "0::/u" };
	const char *const out[] = { "/memory",
				    "/n",
				    "/sys/fs/cgroup/memory/c",
				    "/sys/fs/cgroup/pids/m",
				    "/sys/fs/cgroup/blkio",
				    "4:memory:/c" };

	for (size_t i = 0; i < G_N_ELEMENTS(in); i++)
		cr_expect(is_member(in[i], both), "%s", in[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(out); i++)
		cr_expect_not(is_member(out[i], both), "%s", out[i]);
	cr_expect(is_member("/", "0::/\n"));
	cr_expect(is_member("/", "0::/system.slice/a.service\n"));
	cr_expect(is_member("/", "0::/../../outside\n"));
	cr_expect(is_member("/sys/fs/cgroup/memory/a", "0::/memory/a\n"));
	cr_expect_not(is_member("/sys/fs/cgroup/memory/a", "0::/a\n"));
}

Test(match, a_command_line_matches_by_whole_words_anywhere)
{
	char *arguments[] = { "/usr/bin/python3", "/srv/worker.py", "--port", "8080",
			      "--queue=mail",	  "[local]",	    NULL };
	const char *const in[] = { "worker.py",
				   "/srv/worker.py",
				   "python3 *worker*",
				   "--port 8080",
				   "--port 80*",
				   "mail",
				   "[local]",
				   "*",
				   "/usr/bin/python3 * --queue=m???" };
	const char *const out[] = { "worker", "--port 80", "orker.py", "8080 --port", "Mail" };

	for (size_t i = 0; i < G_N_ELEMENTS(in); i++)
		cr_expect(match_arguments(in[i], arguments), "%s", in[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(out); i++)
		cr_expect_not(match_arguments(out[i], arguments), "%s", out[i]);
	cr_expect_not(match_arguments("*", NULL));
}
