#include "proc/match.h"

#include <fnmatch.h>

#include "proc/fields.h"
#include "proc/files.h"
#include "proc/process.h"

#define COMM_BYTES 15
#define DELETED " (deleted)"
#define CGROUP_MOUNT "/sys/fs/cgroup"

/* systemd writes \x2d in the names of units, so a backslash is only itself. */
bool match_glob(const char *pattern, const char *text)
{
	return strcmp(pattern, text) == 0 || fnmatch(pattern, text, FNM_NOESCAPE) == 0;
}

/* The whole name is that of the program, or of the script that it interprets. */
static bool matches_cut_name(const char *pattern, const char *comm, char *const *arguments)
{
	for (; arguments && *arguments; arguments++) {
		if (g_str_has_prefix(basename(*arguments), comm))
			return match_glob(pattern, basename(*arguments));
	}
	return g_str_has_prefix(pattern, comm);
}

bool match_name(const char *pattern, const char *comm, const char *executable,
		char *const *arguments)
{
	if (match_glob(pattern, comm))
		return true;
	if (executable && *executable && match_glob(pattern, basename(executable)))
		return true;
	return strlen(comm) == COMM_BYTES && matches_cut_name(pattern, comm, arguments);
}

bool match_running_name(const char *pattern, uint32_t pid, const char *comm)
{
	g_autofree char *executable = match_read_executable(pid);
	g_auto(GStrv) arguments = strlen(comm) == COMM_BYTES ? match_read_arguments(pid) : NULL;

	return match_name(pattern, comm, executable, arguments);
}

bool match_arguments(const char *pattern, char *const *arguments)
{
	if (!arguments)
		return false;

	g_autofree char *joined = g_strjoinv(" ", (char **)arguments);
	g_autofree char *line = g_strconcat(" ", joined, " ", NULL);
	g_autofree char *literal = g_strconcat(" ", pattern, " ", NULL);
	g_autofree char *glob = g_strconcat("*[ /=]", pattern, " *", NULL);

	return strstr(line, literal) || match_glob(glob, line);
}

static char **read_arguments(uint32_t tid)
{
	return fields_read_strings(AT_FDCWD, proc_path(tid, "cmdline").text);
}

char **match_read_arguments(uint32_t pid)
{
	AUTO(process_unref) struct process *process = NULL;
	char **arguments = read_arguments(pid);

	/* Once the main thread has left, only another thread has them. */
	if (!arguments && process_open(pid, &(struct error){ 0 }, &process) == 0)
		arguments = read_arguments(process_live_tid(process));
	return arguments;
}

static char *read_link(uint32_t tid)
{
	return g_file_read_link(proc_path(tid, "exe").text, NULL);
}

char *match_read_executable(uint32_t pid)
{
	AUTO(process_unref) struct process *process = NULL;
	char *path = read_link(pid);

	/* Once the main thread has left, only another thread has the link. */
	if (!path && process_open(pid, &(struct error){ 0 }, &process) == 0)
		path = read_link(process_live_tid(process));
	if (!path)
		return g_strdup("");
	if (g_str_has_suffix(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	return path;
}

bool match_unit(const char *pattern, const char *path)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	g_autofree char *service = g_strconcat(pattern, ".service", NULL);

	for (char **part = parts; *part; part++) {
		if (**part && (match_glob(pattern, *part) || match_glob(service, *part)))
			return true;
	}
	return false;
}

/* The folders of a host that has version 1, where "unified" is version 2. */
static const char *const hierarchies[] = {
	"blkio",   "cpu",    "cpuacct", "cpuset",  "devices",  "freezer",
	"hugetlb", "memory", "misc",	"net_cls", "net_prio", "perf_event",
	"pids",	   "rdma",   "systemd", "unified", NULL,
};

/* Controllers that are mounted together have a folder of all their names, and a link for each. */
static char *first_controller(const char *folder)
{
	return g_strndup(folder, strcspn(folder, ",/"));
}

size_t match_hierarchy_length(const char *path)
{
	if (!g_str_has_prefix(path, CGROUP_MOUNT "/"))
		return 0;

	const char *folder = path + strlen(CGROUP_MOUNT "/");
	g_autofree char *controller = first_controller(folder);
	return g_strv_contains(hierarchies, controller) ? strchrnul(folder, '/') - path : 0;
}

static const char *folder_of(const char *controllers)
{
	if (g_str_has_prefix(controllers, "name="))
		return controllers + strlen("name=");
	return *controllers ? controllers : "unified";
}

/* From a line such as 4:memory:/a, or any other text. */
static char *path_of_line(const char *text)
{
	g_auto(GStrv) fields = g_strsplit(text, ":", 3);

	if (g_strv_length(fields) < 3 || !g_ascii_isdigit(*text) || *fields[2] != '/')
		return g_strdup(text);

	g_autofree char *mount = g_build_filename(CGROUP_MOUNT, folder_of(fields[1]), NULL);
	bool is_version_1 = *fields[1] && match_hierarchy_length(mount);
	return g_strconcat(is_version_1 ? mount : "", fields[2], NULL);
}

/* GLib would keep two slashes at the start. */
static char *tidy(const char *path)
{
	return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

char *match_canonical_cgroup(const char *pattern)
{
	g_autofree char *written = path_of_line(pattern);
	g_autofree char *whole = tidy(written);
	const char *path = whole;

	while (g_str_has_prefix(path, CGROUP_MOUNT "/") && !match_hierarchy_length(path))
		path += strlen(CGROUP_MOUNT);
	return g_strdup(g_str_equal(path, CGROUP_MOUNT) ? "/" : path);
}

bool match_membership(const char *pattern, const struct cgroup *cgroup)
{
	g_autofree char *path = match_canonical_cgroup(pattern);
	size_t length = match_hierarchy_length(path);

	if (cgroup->directory && match_cgroup(pattern, cgroup->directory))
		return true;
	if (!length)
		return match_cgroup(path, cgroup->path);

	g_autofree char *wanted = first_controller(path + strlen(CGROUP_MOUNT "/"));
	g_auto(GStrv) own = g_strsplit(folder_of(cgroup->controllers), ",", -1);
	if (g_strv_contains((const char *const *)own, wanted) &&
	    match_cgroup(path + length, cgroup->path))
		return true;
	/* A group of version 2 may have a controller's name. */
	return !*cgroup->controllers && match_cgroup(path + strlen(CGROUP_MOUNT), cgroup->path);
}

bool match_cgroup(const char *pattern, const char *path)
{
	g_autofree char *group = tidy(pattern);
	g_autofree char *inner = g_build_filename("/", path, "/", NULL);
	g_autofree char *outer = g_build_filename(group, "/", NULL);

	return g_str_equal(group, "/") || g_str_has_prefix(inner, outer) ||
	       fnmatch(group, path, FNM_NOESCAPE | FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}
