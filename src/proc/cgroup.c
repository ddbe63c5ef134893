#include "proc/cgroup.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "proc/fields.h"

/* Version 1 writes "no limit" as a number near 2^63. */
#define NO_LIMIT_FROM (1ULL << 62)

static void clear_cgroup(void *data)
{
	struct cgroup *cgroup = data;
	g_free(cgroup->controllers);
	g_free(cgroup->path);
	g_free(cgroup->directory);
}

/* Version 2's hierarchy lists no controllers. */
static bool is_hierarchy(const char *filesystem, const char *controllers)
{
	if (!*controllers)
		return g_str_has_prefix(filesystem, "cgroup2 ");
	g_autofree char *options = g_strconcat(filesystem, ",", NULL);
	g_autofree char *wanted = g_strconcat(",", controllers, ",", NULL);
	return g_str_has_prefix(filesystem, "cgroup ") && strstr(options, wanted);
}

static char *find_directory(char **mounts, const char *controllers, const char *path)
{
	for (; *mounts; mounts++) {
		const char *separator = strstr(*mounts, " - ");
		if (!separator || !is_hierarchy(separator + 3, controllers))
			continue;

		g_auto(GStrv) fields = g_strsplit(*mounts, " ", 6);
		if (g_strv_length(fields) < 6)
			continue;
		g_autofree char *root = g_strcompress(fields[3]);
		g_autofree char *mount_point = g_strcompress(fields[4]);
		if (g_str_has_prefix(path, root))
			return g_build_filename(mount_point, path + strlen(root), NULL);
	}
	return NULL;
}

GArray *cgroup_parse(const char *memberships, const char *mountinfo)
{
	GArray *cgroups = ARRAY_OF(struct cgroup);
	g_array_set_clear_func(cgroups, clear_cgroup);
	g_auto(GStrv) mounts = g_strsplit(mountinfo ?: "", "\n", -1);
	g_auto(GStrv) lines = g_strsplit(memberships ?: "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
		if (g_strv_length(fields) < 3)
			continue;
		struct cgroup cgroup = { g_strdup(fields[1]), g_strdup(fields[2]),
					 find_directory(mounts, fields[1], fields[2]) };
		g_array_append_val(cgroups, cgroup);
	}
	return cgroups;
}

static const struct {
	const char *limit;
	const char *used;
	const char *cache[2];
	const char *anon, *file, *shmem;
} versions[] = {
	{ "memory.max",
	  "memory.current",
	  { "active_file", "inactive_file" },
	  "anon",
	  "file",
	  "shmem" },
	{ "memory.limit_in_bytes",
	  "memory.usage_in_bytes",
	  { "total_active_file", "total_inactive_file" },
	  "total_rss",
	  "total_cache",
	  "total_shmem" },
};

static bool read_memory(int directory_fd, struct cgroup_memory *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		g_autofree char *limit = fields_read(directory_fd, versions[i].limit, NULL);
		out->limit_bytes = limit ? g_ascii_strtoull(limit, NULL, 10) : 0;
		if (!out->limit_bytes || out->limit_bytes >= NO_LIMIT_FROM)
			continue;

		g_autofree char *used = fields_read(directory_fd, versions[i].used, NULL);
		g_autofree char *stat = fields_read(directory_fd, "memory.stat", NULL);
		if (!used || !stat)
			return false;
		uint64_t all = g_ascii_strtoull(used, NULL, 10);
		uint64_t cache = fields_number(stat, versions[i].cache[0]) +
				 fields_number(stat, versions[i].cache[1]);
		out->used_bytes = MIN(all - MIN(cache, all), out->limit_bytes);
		return true;
	}
	return false;
}

bool cgroup_memory(const char *memberships, const char *mountinfo, struct cgroup_memory *out)
{
	g_autoptr(GArray) cgroups = cgroup_parse(memberships, mountinfo);
	uint64_t least_room = UINT64_MAX;

	FOR_EACH(struct cgroup, cgroup, cgroups) {
		char *directory = cgroup->directory;
		for (char *cut; directory && (cut = strrchr(directory, '/')); *cut = '\0') {
			AUTO(close) int fd = open(directory, O_PATH | O_CLOEXEC);
			struct cgroup_memory memory;
			if (read_memory(fd, &memory) &&
			    memory.limit_bytes - memory.used_bytes < least_room) {
				least_room = memory.limit_bytes - memory.used_bytes;
				*out = memory;
			}
		}
	}
	return least_room != UINT64_MAX;
}

static bool read_charges(const char *directory, struct cgroup_charges *out)
{
	AUTO(close) int fd = open(directory, O_PATH | O_CLOEXEC);
	g_autofree char *stat = fields_read(fd, "memory.stat", NULL);

	/* Only the root of version 1 has that file. It is the whole machine, and counts otherwise.
	 */
	if (!stat || faccessat(fd, "release_agent", F_OK, 0) == 0)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		g_autofree char *used = fields_read(fd, versions[i].used, NULL);
		if (!used)
			continue;
		*out = (struct cgroup_charges){
			g_ascii_strtoull(used, NULL, 10),
			fields_number(stat, versions[i].anon),
			fields_number(stat, versions[i].file),
			fields_number(stat, versions[i].shmem),
			fields_number(stat, versions[i].cache[1]),
		};
		return true;
	}
	return false;
}

bool cgroup_charges(const char *memberships, const char *mountinfo, struct cgroup_charges *out)
{
	g_autoptr(GArray) cgroups = cgroup_parse(memberships, mountinfo);

	FOR_EACH(const struct cgroup, cgroup, cgroups) {
		if (cgroup->directory && read_charges(cgroup->directory, out))
			return true;
	}
	return false;
}
