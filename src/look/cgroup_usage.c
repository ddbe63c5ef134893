#include "look/cgroup_usage.h"

#include <fcntl.h>

#include "proc/cgroup.h"
#include "proc/fields.h"

static int64_t take(uint64_t *rest, uint64_t bytes)
{
	bytes = MIN(bytes, *rest);
	*rest -= bytes;
	return (int64_t)bytes;
}

/* The kernel's figures lag each other a little, and a process that was moved here is still charged
 * to its old group. So each part is cut to what is left. */
void cgroup_usage_read(const struct memory_view *memory, struct cgroup_usage *out)
{
	g_autofree char *groups = fields_read(memory->directory_fd, "cgroup", NULL);
	g_autofree char *mountinfo = fields_read(AT_FDCWD, "/proc/self/mountinfo", NULL);
	struct cgroup_charges charges;

	if (!cgroup_charges(groups, mountinfo, &charges))
		return;

	uint64_t rest = charges.usage_bytes;
	uint64_t anon_bytes = take(&rest, charges.anon_bytes);
	out->usage_bytes = (int64_t)charges.usage_bytes;
	out->working_set_bytes = (int64_t)(charges.usage_bytes -
					   MIN(charges.inactive_file_bytes, charges.usage_bytes));
	out->own_anon_bytes = take(&anon_bytes, spans_bytes(memory->resident));
	out->other_anon_bytes = (int64_t)anon_bytes;
	out->shmem_bytes = take(&rest, charges.shmem_bytes);
	out->page_cache_bytes =
		take(&rest, charges.file_bytes - MIN(charges.shmem_bytes, charges.file_bytes));
	out->kernel_bytes = (int64_t)rest;
}
