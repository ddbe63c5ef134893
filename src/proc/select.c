#include "proc/select.h"

#include "base/collections.h"
#include "proc/cgroup.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "proc/match.h"

static bool has_name(uint32_t pid, const char *name)
{
	g_autofree char *comm = proc_read(pid, "comm");
	if (!comm || !*comm)
		return false;
	comm[strlen(comm) - 1] = '\0';
	return match_running_name(name, pid, comm);
}

static bool is_in_group(uint32_t pid, enum selector selector, const char *wanted,
			const char *mountinfo)
{
	g_autofree char *memberships = proc_read(pid, "cgroup");
	g_autoptr(GArray) cgroups = cgroup_parse(memberships, mountinfo);
	bool by_unit = selector == SELECT_UNIT;

	FOR_EACH(const struct cgroup, cgroup, cgroups) {
		if (by_unit ? match_unit(wanted, cgroup->path) : match_membership(wanted, cgroup))
			return true;
	}
	return false;
}

GArray *select_processes(enum selector selector, const char *wanted)
{
	g_autoptr(GArray) pids = proc_other_pids();
	g_autofree char *mountinfo = proc_read(getpid(), "mountinfo");
	GArray *found = ARRAY_OF(uint32_t);

	FOR_EACH(const uint32_t, pid, pids) {
		if (selector == SELECT_NAME ? has_name(*pid, wanted)
					    : is_in_group(*pid, selector, wanted, mountinfo))
			g_array_append_val(found, *pid);
	}
	return found;
}

GArray *select_descendants(uint32_t pid)
{
	g_autoptr(GArray) pids = proc_other_pids();
	g_autofree uint32_t *parents = g_new0(uint32_t, pids->len + 1);
	for (guint i = 0; i < pids->len; i++) {
		g_autofree char *status = proc_read(g_array_index(pids, uint32_t, i), "status");
		parents[i] = fields_number(status, "PPid:");
	}

	GArray *found = ARRAY_OF(uint32_t);
	g_array_append_val(found, pid);
	for (guint next = 0; next < found->len; next++) {
		for (guint i = 0; i < pids->len; i++) {
			if (parents[i] != g_array_index(found, uint32_t, next))
				continue;
			parents[i] = 0;
			g_array_append_val(found, g_array_index(pids, uint32_t, i));
		}
	}
	return g_array_remove_index(found, 0);
}
