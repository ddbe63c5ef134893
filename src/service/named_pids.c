#include "service/named_pids.h"

#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "proc/files.h"

/* A file's time is that of the kernel's last tick. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

static int64_t ns_of(struct timespec time)
{
	return time.tv_sec * (int64_t)NS_PER_S + time.tv_nsec;
}

/* 0 if that was before the boot. */
static uint64_t changed_at_ticks(const char *path)
{
	struct timespec wall, since_boot;
	struct stat file;

	clock_gettime(CLOCK_REALTIME, &wall);
	clock_gettime(CLOCK_BOOTTIME, &since_boot);
	if (stat(path, &file) < 0 || file.st_mtim.tv_sec > wall.tv_sec)
		file.st_mtim = wall;
	if (file.st_mtim.tv_sec < wall.tv_sec - since_boot.tv_sec - 1)
		return 0;

	int64_t ns = ns_of(since_boot) - (ns_of(wall) - ns_of(file.st_mtim));
	return ns < 0 ? 0 : (ns + FILE_TIME_LAG_NS) / (NS_PER_S / sysconf(_SC_CLK_TCK));
}

void named_pids_date(GArray *pids, const char *path)
{
	FOR_EACH(struct named_pid, named, pids)
		named->by_ticks = changed_at_ticks(path);
}

static const struct named_pid *find(const GArray *pids, uint32_t pid)
{
	FOR_EACH(const struct named_pid, named, pids) {
		if (named->pid == pid)
			return named;
	}
	return NULL;
}

void named_pids_inherit(GArray *pids, const GArray *earlier)
{
	FOR_EACH(struct named_pid, named, pids)
		*named = *(find(earlier, named->pid) ?: named);
}

bool named_pids_equal(const GArray *a, const GArray *b)
{
	FOR_EACH(const struct named_pid, named, a) {
		const struct named_pid *other = find(b, named->pid);
		if (!other || other->by_ticks != named->by_ticks)
			return false;
	}
	return a->len == b->len;
}

bool named_pids_have(const GArray *pids, struct identity identity)
{
	const struct named_pid *named = find(pids, identity.pid);
	return named && named->by_ticks && identity.start_ticks <= named->by_ticks;
}

char *named_pid_explain(const struct named_pid *named)
{
	g_autofree char *status = proc_read(named->pid, "status");
	uint32_t pid = named->pid, leader = fields_number(status, "Tgid:");
	struct proc_stat now;

	if (!leader || !proc_stat_read(pid, &now))
		return g_strdup_printf("there is no process %u; to follow a program across "
				       "restarts, match it by unit, name or cmdline",
				       pid);
	if (leader != pid)
		return g_strdup_printf("%u is a thread; write pid = %u", pid, leader);
	if (now.off_limits)
		return g_strdup_printf("%u is a kernel thread, or heapwatch itself", pid);
	if (!named->by_ticks || now.identity.start_ticks > named->by_ticks)
		return g_strdup_printf("process %u (%s) started after its pid was written, so it "
				       "is another; to watch it, remove the line, reload, and add "
				       "it again",
				       pid, now.comm);
	return NULL;
}
