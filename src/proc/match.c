#include "proc/match.h"

#include <fnmatch.h>

#include "proc/fields.h"
#include "proc/files.h"
#include "proc/process.h"

#define COMM_BYTES 15
#define DELETED " (deleted)"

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
	struct proc_path cmdline = proc_path(pid, "cmdline");
	g_auto(GStrv) arguments =
		strlen(comm) == COMM_BYTES ? fields_read_strings(AT_FDCWD, cmdline.text) : NULL;

	return match_name(pattern, comm, executable, arguments);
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

/* GLib would keep two slashes at the start. */
char *match_canonical_cgroup(const char *pattern)
{
	return g_canonicalize_filename(pattern + strspn(pattern, "/"), "/");
}

bool match_cgroup(const char *pattern, const char *path)
{
	g_autofree char *group = match_canonical_cgroup(pattern);
	g_autofree char *inner = g_build_filename("/", path, "/", NULL);
	g_autofree char *outer = g_build_filename(group, "/", NULL);

	return g_str_has_prefix(inner, outer) ||
	       fnmatch(group, path, FNM_NOESCAPE | FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}
