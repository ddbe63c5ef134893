#include "gate/sharers.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "proc/files.h"

#define PATIENCE_NS NS_PER_S
#define POLL_US 2000

static uint32_t read_newest_pid(void)
{
	g_autofree char *load = fields_read(AT_FDCWD, "/proc/loadavg", NULL);
	const char *last = load ? strrchr(load, ' ') : NULL;
	return last ? g_ascii_strtoull(last, NULL, 10) : 0;
}

static bool shares(struct process *process, uint32_t tid, uint32_t other)
{
	return tid && syscall(SYS_kcmp, tid, other, KCMP_VM, 0, 0) == 0 &&
	       tgkill((pid_t)process_pid(process), (pid_t)other, 0) < 0 && errno == ESRCH;
}

static GArray *list_processes(uint32_t after, uint32_t newest)
{
	if (!after || after > newest)
		return proc_other_pids();

	GArray *pids = ARRAY_OF(uint32_t);
	for (uint32_t pid = after + 1; pid <= newest; pid++)
		g_array_append_val(pids, pid);
	return pids;
}

int sharers_check(struct process *process, uint32_t *newest_pid, struct error *err)
{
	uint32_t newest = read_newest_pid(), tid = process_live_tid(process);
	g_autoptr(GArray) pids = list_processes(*newest_pid, newest);
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;

	FOR_EACH(const uint32_t, other, pids) {
		for (; shares(process, tid, *other); tid = process_live_tid(process)) {
			if (clock_now_ns() > deadline_ns)
				return error_set(
					err, -EBUSY,
					"process %u shares its memory with process %u, which would "
					"not stop with it; leave out --inject",
					process_pid(process), *other);
			g_usleep(POLL_US);
		}
	}
	*newest_pid = newest;
	return 0;
}
