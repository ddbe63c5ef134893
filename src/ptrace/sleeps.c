#include "ptrace/sleeps.h"

#include <glib.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "ptrace/tracee.h"

bool sleep_involves_memory(const struct user_regs_struct *call)
{
	static const long calls[] = { SYS_brk,	 SYS_clone,   SYS_clone3, SYS_execve, SYS_execveat,
				      SYS_fork,	 SYS_madvise, SYS_mmap,	  SYS_mremap, SYS_mprotect,
				      SYS_shmat, SYS_munmap,  SYS_shmdt,  SYS_vfork };

	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
		if ((long)call->orig_rax == calls[i])
			return true;
	}
	return false;
}

/* A read of one of these sleeps only until there is something to return. */
static bool is_pipe_or_counter(uint32_t tid, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/fd/%d", tid, fd);
	g_autofree char *file = g_file_read_link(path, NULL);
	return file &&
	       (g_str_has_prefix(file, "pipe:") || g_str_equal(file, "anon_inode:[eventfd]"));
}

bool sleep_resumes_exactly(uint32_t tid, const struct user_regs_struct *call, bool is_filtered)
{
	/* The kernel keeps a deadline by going on through restart_syscall. */
	bool keeps_deadline = !is_filtered;
	int operation = (int)call->rsi & FUTEX_CMD_MASK;

	switch (call->cs == USER_CODE_SEGMENT_64 ? (long)call->orig_rax : -1) {
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
		return true;
	case SYS_read:
		return is_pipe_or_counter(tid, (int)call->rdi);
	case SYS_futex:
		return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
		       (keeps_deadline || !call->r10);
	case SYS_clock_nanosleep:
	case SYS_nanosleep:
	case SYS_poll:
	case SYS_restart_syscall:
		return keeps_deadline;
	/* These keep the time that is left, so the stop would be added to it. */
	case SYS_ppoll:
		return !call->rdx;
	case SYS_pselect6:
	case SYS_select:
		return !call->r8;
	default:
		return false;
	}
}
