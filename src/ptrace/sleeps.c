#include "ptrace/sleeps.h"

#include <errno.h>
#include <glib.h>
#include <linux/futex.h>

#include "base/clock.h"
#include "proc/files.h"
#include "ptrace/remainder.h"
#include "ptrace/tracee.h"

static bool involves_memory(long number)
{
	static const long calls[] = { SYS_brk,	    SYS_clone,	  SYS_clone3,  SYS_execve,
				      SYS_execveat, OLD_SYS_fork, SYS_madvise, SYS_mmap,
				      SYS_mremap,   SYS_mprotect, SYS_shmat,   SYS_munmap,
				      SYS_shmdt,    OLD_SYS_vfork };

	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
		if (number == calls[i])
			return true;
	}
	return false;
}

bool sleep_involves_memory(const struct user_regs_struct *registers)
{
	return involves_memory(system_call_in(registers).number);
}

/* A read of one of these sleeps only until there is something to return. */
static bool is_pipe_or_counter(uint32_t tid, int fd)
{
	g_autofree char *file = g_file_read_link(proc_path(tid, "fd/%d", fd).text, NULL);
	return file &&
	       (g_str_has_prefix(file, "pipe:") || g_str_equal(file, "anon_inode:[eventfd]"));
}

bool sleep_resumes_exactly(uint32_t tid, const struct user_regs_struct *registers, bool is_filtered)
{
	/* The kernel keeps a deadline by going on through restart_syscall. */
	bool keeps_deadline = !is_filtered;
	struct system_call call = system_call_in(registers);
	int operation = (int)call.args[1] & FUTEX_CMD_MASK;

	switch (registers_are_native(registers) ? call.number : -1) {
	case OLD_SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
		return true;
	case SYS_read:
		return is_pipe_or_counter(tid, (int)call.args[0]);
	case SYS_futex:
		return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
		       (keeps_deadline || !call.args[3]);
	case SYS_clock_nanosleep:
	case SYS_nanosleep:
	case OLD_SYS_poll:
	case SYS_restart_syscall:
		return keeps_deadline;
	/* These keep the time that is left, so the stop would be added to it. */
	case SYS_ppoll:
		return !call.args[2];
	case SYS_pselect6:
	case OLD_SYS_select:
		return !call.args[4];
	default:
		return false;
	}
}

/* Goes by what would be left of the call, were it to end with this result. */
static enum interrupt_cost cost_of_remainder(uint32_t pid, uint32_t tid, struct system_call call,
					     long result)
{
	uint64_t now_ns = clock_now_ns();
	struct interruption cut = { pid, tid, call, result, now_ns, .ended_ns = now_ns };
	struct remainder rest;

	remainder_of(&cut, 0, &rest);
	if (rest.needs_waking)
		return INTERRUPT_RESTARTS_TIMEOUT;
	return rest.deadline_ns ? INTERRUPT_NEEDS_START : INTERRUPT_IS_FREE;
}

enum interrupt_cost sleep_interrupt_cost(uint32_t pid, uint32_t tid, struct system_call call,
					 bool is_interruptible)
{
	if (involves_memory(call.number))
		return INTERRUPT_MAY_CUT_SHORT;
	if (call.number < 0 || !is_interruptible)
		return INTERRUPT_IS_FREE;

	switch (call.number) {
	/* These have no timeout, or one that is absolute or written back. */
	case OLD_SYS_pause:
	case OLD_SYS_select:
	case SYS_fcntl:
	case SYS_flock:
	case SYS_mq_timedreceive:
	case SYS_mq_timedsend:
	case SYS_msgrcv:
	case SYS_msgsnd:
	case SYS_openat:
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_restart_syscall:
	case SYS_rt_sigsuspend:
	case SYS_semop:
	case SYS_tee:
	case SYS_vmsplice:
	case SYS_wait4:
	case SYS_waitid:
		return INTERRUPT_IS_FREE;
	case SYS_clock_nanosleep:
		if (call.args[1] & TIMER_ABSTIME)
			return INTERRUPT_IS_FREE;
		G_GNUC_FALLTHROUGH;
	case OLD_SYS_poll:
	case SYS_futex:
	case SYS_nanosleep:
		return cost_of_remainder(pid, tid, call, -KERNEL_ERESTART_RESTARTBLOCK);
	/* Part of a message may have come, with descriptors. */
	case SYS_recvmsg:
		if (call.args[2] & MSG_WAITALL)
			return INTERRUPT_MAY_CUT_SHORT;
		G_GNUC_FALLTHROUGH;
	case OLD_SYS_epoll_wait:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_getevents:
	case SYS_io_pgetevents:
	case SYS_io_uring_enter:
	case SYS_preadv2:
	case SYS_pwritev2:
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_rt_sigtimedwait:
	case SYS_semtimedop:
	case SYS_sendfile:
	case SYS_sendmsg:
	case SYS_sendto:
	case SYS_splice:
	case SYS_write:
	case SYS_writev:
		return cost_of_remainder(pid, tid, call, -EINTR);
	default:
		return INTERRUPT_MAY_CUT_SHORT;
	}
}
