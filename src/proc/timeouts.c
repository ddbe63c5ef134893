#include "proc/timeouts.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "proc/tracee.h"

struct timeout {
	uint64_t length_ns; /* 0 for none */
	long result;	    /* of the call, when it runs out */
};

static uint64_t read_timespec_ns(uint32_t tid, uint64_t address)
{
	uint64_t seconds = ptrace(PTRACE_PEEKDATA, tid, address, 0);
	uint64_t rest_ns = ptrace(PTRACE_PEEKDATA, tid, address + sizeof(time_t), 0);

	/* A null pointer reads as -1. */
	return seconds > UINT32_MAX ? 0 : seconds * NS_PER_S + rest_ns;
}

static struct timeout timeout_of(uint32_t tid, const struct user_regs_struct *call)
{
	switch (call->cs == USER_CODE_SEGMENT_64 ? (long)call->orig_rax : -1) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (struct timeout){ MAX((int)call->r10, 0) * NS_PER_MS, 0 };
	case SYS_epoll_pwait2:
		return (struct timeout){ read_timespec_ns(tid, call->r10), 0 };
	case SYS_io_getevents:
		return (struct timeout){ read_timespec_ns(tid, call->r8), 0 };
	case SYS_rt_sigtimedwait:
		return (struct timeout){ read_timespec_ns(tid, call->rdx), -EAGAIN };
	case SYS_semtimedop:
		return (struct timeout){ read_timespec_ns(tid, call->r10), -EAGAIN };
	default:
		return (struct timeout){ 0 };
	}
}

GHashTable *timeouts_new(void)
{
	return g_hash_table_new(NULL, NULL); /* deadlines, by tid */
}

bool timeouts_follow(GHashTable *timeouts, uint32_t tid)
{
	struct user_regs_struct call = { 0 };
	ptrace(PTRACE_GETREGS, tid, 0, &call);

	void *key = GUINT_TO_POINTER(tid);
	uint64_t deadline_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(timeouts, key));
	bool is_entering = (long)call.rax == -ENOSYS;
	bool is_interrupted = (long)call.rax == -EINTR || (long)call.rax == -KERNEL_ERESTARTNOHAND;
	struct timeout timeout = timeout_of(tid, &call);

	if (timeout.length_ns && (is_entering || is_interrupted)) {
		uint64_t now_ns = clock_now_ns();
		deadline_ns = deadline_ns ?: now_ns + timeout.length_ns;
		if (is_entering || now_ns < deadline_ns) {
			g_hash_table_insert(timeouts, key, GSIZE_TO_POINTER(deadline_ns));
			return true;
		}
		call.rax = timeout.result;
		ptrace(PTRACE_SETREGS, tid, 0, &call);
	}
	g_hash_table_remove(timeouts, key);
	return false;
}
