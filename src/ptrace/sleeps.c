#include "ptrace/sleeps.h"

#include <glib.h>
#include <linux/futex.h>

#include "machine/system_call.h"
#include "proc/files.h"

bool sleep_involves_memory(const struct user_regs_struct *registers)
{
	static const long calls[] = { SYS_brk,	    SYS_clone,	  SYS_clone3,  SYS_execve,
				      SYS_execveat, OLD_SYS_fork, SYS_madvise, SYS_mmap,
				      SYS_mremap,   SYS_mprotect, SYS_shmat,   SYS_munmap,
				      SYS_shmdt,    OLD_SYS_vfork };

	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
		if (system_call_in(registers).number == calls[i])
			return true;
	}
	return false;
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
