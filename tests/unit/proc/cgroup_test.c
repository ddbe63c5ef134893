#include <criterion/criterion.h>

#include "proc/cgroup.h"

Test(cgroup, each_hierarchy_leads_to_its_own_mount)
{
	g_autoptr(GArray) cgroups = cgroup_parse(
		"4:memory:/pod/app\n3:cpu,cpuacct:/\n2:pids:/a\n0::/a:b.service\n",
		"30 1 0:1 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
		"31 1 0:2 /pod /cg/my\\040memory rw shared:5 - cgroup cgroup rw,memory\n"
		"32 1 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n");
	const struct cgroup *cgroup = (const void *)cgroups->data;

	cr_assert_eq(cgroups->len, 4);
	cr_expect_str_eq(cgroup[0].directory, "/cg/my memory/app");
	cr_expect_str_eq(cgroup[1].directory, "/cg/cpu");
	cr_expect_null(cgroup[2].directory);
	cr_expect_str_eq(cgroup[3].directory, "/cg/unified/a:b.service");
}
