/* proc/cgroup.h: the control groups that a process is in, version 1 or 2. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct cgroup {
	char *controllers; /* of its hierarchy, such as "cpu,cpuacct"; "" for version 2 */
	char *path;	   /* within its hierarchy, such as /system.slice/api.service */
	char *directory;   /* where that is mounted, or NULL */
};

/* struct cgroup, one for each hierarchy in the text of a /proc/PID/cgroup. NULL is no text. */
GArray *cgroup_parse(const char *memberships, const char *mountinfo);

struct cgroup_memory {
	uint64_t limit_bytes;
	uint64_t used_bytes; /* without the page cache, which is reclaimed first */
};

/* What the kernel charges to the process's own group and those below it. */
struct cgroup_charges {
	uint64_t usage_bytes;
	uint64_t anon_bytes;
	uint64_t file_bytes; /* with shared memory */
	uint64_t shmem_bytes;
	uint64_t inactive_file_bytes;
};

/* False if the process is in no group of its own that counts memory. */
bool cgroup_charges(const char *memberships, const char *mountinfo, struct cgroup_charges *out);

/* Of the enclosing group with the least room left. False if none has a limit. */
bool cgroup_memory(const char *memberships, const char *mountinfo, struct cgroup_memory *out);
