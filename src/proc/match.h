/* proc/match.h: whether a name that the user gave means a process. The command line, saved runs and
 * the service all ask here. A pattern is the name itself, or a glob as in the shell. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "proc/cgroup.h"

bool match_glob(const char *pattern, const char *text);

/* The kernel cuts `comm` at 15 bytes, so the command line supplies the rest where it can.
 * `executable` is a path. It and `arguments` may be NULL. */
bool match_name(const char *pattern, const char *comm, const char *executable,
		char *const *arguments);

/* The same, reading those two of a running process. */
bool match_running_name(const char *pattern, uint32_t pid, const char *comm);

/* Whether the pattern matches whole words anywhere in the command line. It may also begin after a
 * slash or an equals sign. `arguments` may be NULL. */
bool match_arguments(const char *pattern, char *const *arguments);
char **match_read_arguments(uint32_t pid); /* NULL if there are none */

/* "" if there is none. A program that an upgrade has replaced keeps its path. */
char *match_read_executable(uint32_t pid);

/* `path` is a control group's. Either matches all that is below it too. */
bool match_unit(const char *pattern, const char *path); /* ".service" may be left off */
bool match_cgroup(const char *pattern, const char *path);

/* The pattern may also be the group's directory, or its line in /proc/PID/cgroup. */
bool match_membership(const char *pattern, const struct cgroup *cgroup);

/* With one slash before each part, and no "." or "..". It starts with /sys/fs/cgroup only if it
 * means one hierarchy of several. Release it with g_free. */
char *match_canonical_cgroup(const char *pattern);

/* Of such a start as /sys/fs/cgroup/cpu,cpuacct; or 0. */
size_t match_hierarchy_length(const char *path);
