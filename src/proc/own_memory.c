#include "proc/own_memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/page.h"
#include "base/units.h"
#include "proc/cgroup.h"
#include "proc/fields.h"

/* Threads come and go, and each arena would keep its own free memory. */
#define MALLOC_ARENAS 4
/* Left to itself, malloc raises this to 32 MiB, and freed snapshots then stay resident. */
#define MMAP_THRESHOLD_BYTES (128 << 10)
#define SMALL_STACK_BYTES (1 << 20)

/* What counts against each limit without being memory in use: stacks, and for -v also libraries
 * and malloc's reservations. */
#define DATA_OVERHEAD_BYTES (64ULL << 20)
#define ADDRESS_OVERHEAD_BYTES (512ULL << 20)

/* Half, for the spare room of arrays and the files that are mapped. A limit too low for that is
 * refused when the probes are loaded. */
static uint64_t cap_under(int resource, uint64_t overhead_bytes)
{
	struct rlimit limit;
	getrlimit(resource, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || limit.rlim_cur < 2 * overhead_bytes)
		return UINT64_MAX;
	return (limit.rlim_cur - overhead_bytes) / 2;
}

static uint64_t cap_under_ulimits(void)
{
	return MIN(cap_under(RLIMIT_DATA, DATA_OVERHEAD_BYTES),
		   cap_under(RLIMIT_AS, ADDRESS_OVERHEAD_BYTES));
}

uint64_t own_memory_default_cap(void)
{
	uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * page_bytes();
	g_autofree char *memberships = fields_read(AT_FDCWD, "/proc/self/cgroup", NULL);
	g_autofree char *mountinfo = fields_read(AT_FDCWD, "/proc/self/mountinfo", NULL);
	struct cgroup_memory cgroup;

	if (cgroup_memory(memberships, mountinfo, &cgroup))
		bytes = MIN(bytes, cgroup.limit_bytes);
	return MIN(bytes / 2, cap_under_ulimits());
}

uint64_t own_memory_fit_cap(uint64_t cap_bytes)
{
	uint64_t most_bytes = cap_under_ulimits();
	if (cap_bytes <= most_bytes)
		return cap_bytes;

	log_notice("the memory cap is %s, not %s, so as to stay under `ulimit -v` and `-d`; raise "
		   "those for more",
		   units_size((int64_t)most_bytes).text, units_size((int64_t)cap_bytes).text);
	return most_bytes;
}

void own_memory_prepare(void)
{
	mallopt(M_ARENA_MAX, MALLOC_ARENAS);
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
	if (cap_under_ulimits() == UINT64_MAX)
		return;

	/* The ulimits count the whole of each stack, and dozens of threads may be closing links. */
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}
