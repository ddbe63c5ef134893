/* proc/match.h: whether a name that the user gave means a process. The command line, saved runs and
 * the service all ask here. A pattern is the name itself, or a glob as in the shell. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

bool match_glob(const char *pattern, const char *text);

/* The kernel cuts `comm` at 15 bytes, so the command line supplies the rest where it can.
 * `executable` is a path. It and `arguments` may be NULL. */
bool match_name(const char *pattern, const char *comm, const char *executable,
		char *const *arguments);

/* The same, reading those two of a running process. */
bool match_running_name(const char *pattern, uint32_t pid, const char *comm);

/* "" if there is none. A program that an upgrade has replaced keeps its path. */
char *match_read_executable(uint32_t pid);

/* `path` is a control group's. Either matches all that is below it too. */
bool match_unit(const char *pattern, const char *path); /* ".service" may be left off */
bool match_cgroup(const char *pattern, const char *path);

/* With one slash before each part, and no "." or "..". Release it with g_free. */
char *match_canonical_cgroup(const char *pattern);
