#include "ptrace/tracee.h"

#include <errno.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "ptrace/seccomp.h"

#define PAUSE_STEP_US 30
#define LONGEST_PAUSE_STEPS 32

/* When these fail with EINTR, they have done nothing. */
static const long repeatable_calls[] = {
	SYS_accept,	  SYS_accept4,	SYS_connect,	  SYS_epoll_pwait,     OLD_SYS_epoll_wait,
	SYS_epoll_pwait2, SYS_read,	SYS_io_getevents, SYS_readv,	       SYS_io_uring_enter,
	SYS_recvfrom,	  SYS_recvmmsg, SYS_recvmsg,	  SYS_rt_sigtimedwait, SYS_semop,
	SYS_semtimedop,	  SYS_sendfile, SYS_sendmmsg,	  SYS_sendmsg,	       SYS_sendto,
	SYS_splice,	  SYS_write,	SYS_writev,
};

enum tracee_state tracee_peek(uint32_t tid, int *signal)
{
	siginfo_t info = { 0 };
	*signal = 0;
	if (waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
		return TRACEE_GONE;
	if (!info.si_pid)
		return TRACEE_RUNNING;
	if (info.si_code != CLD_TRAPPED)
		return TRACEE_DEAD;

	if (info.si_status >> 8 == PTRACE_EVENT_STOP)
		return (info.si_status & 0xff) == SIGTRAP ? TRACEE_INTERRUPTED : TRACEE_JOB_STOPPED;
	if (info.si_status >> 8 || info.si_status == (SIGTRAP | 0x80))
		return TRACEE_AT_SYSCALL;
	*signal = info.si_status;
	return TRACEE_SIGNALLED;
}

void tracee_pause(unsigned round)
{
	g_usleep((gulong)MIN(round + 1, LONGEST_PAUSE_STEPS) * PAUSE_STEP_US);
}

void tracee_reap(uint32_t tid)
{
	waitpid((pid_t)tid, NULL, WNOHANG | __WALL);
}

bool tracee_read(uint32_t tid, uint64_t address, void *bytes, size_t length)
{
	struct iovec here = { bytes, length }, there = { GSIZE_TO_POINTER(address), length };
	return process_vm_readv((pid_t)tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

bool tracee_write(uint32_t tid, uint64_t address, const void *bytes, size_t length)
{
	struct iovec here = { (void *)bytes, length };
	struct iovec there = { GSIZE_TO_POINTER(address), length };
	return process_vm_writev((pid_t)tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

GBytes *tracee_read_vectors(uint32_t tid)
{
	uint8_t state[HW_MOST_VECTOR_BYTES];
	struct iovec vector = { state, sizeof(state) };

	if (ptrace(PTRACE_GETREGSET, tid, ALL_VECTOR_REGISTERS, &vector) < 0 &&
	    ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &vector) < 0)
		return NULL;
	return g_bytes_new(state, vector.iov_len);
}

void tracee_consume_stop(uint32_t tid)
{
	waitid(P_PID, tid, &(siginfo_t){ 0 }, WSTOPPED | WNOHANG | __WALL);
}

void tracee_stop_again(uint32_t tid, int signal)
{
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	ptrace(PTRACE_CONT, tid, 0, (long)signal);
}

static bool must_start_afresh(uint32_t tid, long number, long result)
{
	if (result == -KERNEL_ERESTART_RESTARTBLOCK && number >= 0)
		return seccomp_may_forbid(tid, SYS_restart_syscall);
	for (size_t i = 0; i < G_N_ELEMENTS(repeatable_calls); i++) {
		if (number == repeatable_calls[i])
			return result == -EINTR;
	}
	return false;
}

bool tracee_settle(uint32_t tid, struct user_regs_struct *registers)
{
	if (!registers_read(tid, registers))
		return false;
	if (!registers_are_native(registers) ||
	    !must_start_afresh(tid, system_call_in(registers).number,
			       system_call_result(registers)))
		return true;

	system_call_set_result(registers, -KERNEL_ERESTARTNOHAND);
	return registers_write(tid, registers);
}
