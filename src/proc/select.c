#include "proc/select.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "proc/cgroup.h"
#include "proc/fields.h"

#define COMM_BYTES 15

static GArray *all_pids(void)
{
	GArray *pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		uint32_t pid = g_ascii_strtoull(name, NULL, 10);
		if (pid && pid != (uint32_t)getpid())
			g_array_append_val(pids, pid);
	}
	return pids;
}

static char *read_of(uint32_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
	return fields_read(AT_FDCWD, path, NULL);
}

static bool names_file(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	return strcmp(slash ? slash + 1 : path, name) == 0;
}

/* The program, or the script that it interprets. */
static bool has_argument(uint32_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/cmdline", pid);
	size_t length = 0;
	g_autofree char *words = fields_read(AT_FDCWD, path, &length);

	for (size_t at = 0; at < length; at += strlen(words + at) + 1) {
		if (names_file(words + at, name))
			return true;
	}
	return false;
}

static bool has_name(uint32_t pid, const char *name)
{
	g_autofree char *comm = read_of(pid, "comm");
	g_autofree char *cut_name = g_strdup_printf("%.*s\n", COMM_BYTES, name);
	/* The kernel cuts names short, and other programs may begin alike. */
	if (g_strcmp0(comm, cut_name) == 0 &&
	    (strlen(name) <= COMM_BYTES || has_argument(pid, name)))
		return true;

	g_autofree char *link = g_strdup_printf("/proc/%u/exe", pid);
	g_autofree char *executable = g_file_read_link(link, NULL);
	g_autofree char *ending = g_strconcat("/", name, NULL);
	return executable && g_str_has_suffix(executable, ending);
}

static bool is_within(const char *path, const char *group)
{
	g_autofree char *inner = g_build_filename("/", path, "/", NULL);
	g_autofree char *outer = g_build_filename("/", group, "/", NULL);
	return g_str_has_prefix(inner, outer);
}

static bool is_unit(const char *path, const char *unit)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	g_autofree char *service = g_strconcat(unit, ".service", NULL);
	return g_strv_contains((const char *const *)parts, unit) ||
	       g_strv_contains((const char *const *)parts, service);
}

static bool is_in_group(uint32_t pid, enum selector selector, const char *wanted,
			const char *mountinfo)
{
	g_autofree char *memberships = read_of(pid, "cgroup");
	g_autoptr(GArray) cgroups = cgroup_parse(memberships ? memberships : "", mountinfo);

	for (guint i = 0; i < cgroups->len; i++) {
		const struct cgroup *cgroup = &g_array_index(cgroups, struct cgroup, i);
		if (selector == SELECT_UNIT
			    ? is_unit(cgroup->path, wanted)
			    : is_within(cgroup->path, wanted) ||
				      (cgroup->directory && is_within(cgroup->directory, wanted)))
			return true;
	}
	return false;
}

GArray *select_processes(enum selector selector, const char *wanted)
{
	g_autoptr(GArray) pids = all_pids();
	g_autofree char *mountinfo = read_of(getpid(), "mountinfo");
	GArray *found = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (guint i = 0; i < pids->len; i++) {
		uint32_t pid = g_array_index(pids, uint32_t, i);
		if (selector == SELECT_NAME
			    ? has_name(pid, wanted)
			    : is_in_group(pid, selector, wanted, mountinfo ? mountinfo : ""))
			g_array_append_val(found, pid);
	}
	return found;
}

GArray *select_descendants(uint32_t pid)
{
	g_autoptr(GArray) pids = all_pids();
	g_autofree uint32_t *parents = g_new0(uint32_t, pids->len + 1);
	for (guint i = 0; i < pids->len; i++) {
		g_autofree char *status = read_of(g_array_index(pids, uint32_t, i), "status");
		parents[i] = fields_number(status, "PPid:");
	}

	GArray *found = g_array_new(FALSE, FALSE, sizeof(uint32_t));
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
