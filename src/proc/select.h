/* proc/select.h: finds running processes. Results are arrays of uint32_t pids, in rising order,
 * and never include heapwatch itself. proc/match.h has the rules. */
#pragma once
#include <glib.h>
#include <stdint.h>

enum selector {
	SELECT_NAME,   /* the command's name, or its executable's */
	SELECT_UNIT,   /* a systemd unit; ".service" may be left off */
	SELECT_CGROUP, /* a group and those below it, by its path or its directory */
};

GArray *select_processes(enum selector selector, const char *wanted);

/* Parents come before their children instead. */
GArray *select_descendants(uint32_t pid);
