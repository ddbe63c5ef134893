#include <criterion/criterion.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "ptrace/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOWS(filter, ...)                                                                        \
	allows(filter, sizeof(filter), &(struct seccomp_question){ __VA_ARGS__ })

static bool allows(const void *filter, size_t bytes, const struct seccomp_question *question)
{
	g_autoptr(GBytes) program = g_bytes_new(filter, bytes);
	return seccomp_allows(program, question);
}

Test(seccomp, an_unknown_argument_must_be_allowed_whatever_it_is)
{
	const struct sock_filter no_writable_code[] = {
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
		LOAD(args[2]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_WRITE | PROT_EXEC),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROT_WRITE | PROT_EXEC, 0, 1),
		RETURN(SECCOMP_RET_KILL_PROCESS),
		RETURN(SECCOMP_RET_ALLOW),
	};
	cr_expect(ALLOWS(no_writable_code, .number = SYS_close));
	cr_expect(ALLOWS(no_writable_code, .number = SYS_mmap,
			 .arguments[2] = PROT_READ | PROT_EXEC, .known = 1 << 2));
	cr_expect_not(ALLOWS(no_writable_code, .number = SYS_mmap,
			     .arguments[2] = PROT_WRITE | PROT_EXEC, .known = 1 << 2));
	cr_expect_not(ALLOWS(no_writable_code, .number = SYS_mmap));
}

Test(seccomp, a_filter_that_minds_the_callers_address_allows_nothing)
{
	const struct sock_filter only_from_libc[] = {
		LOAD(instruction_pointer),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 0x1000, 0, 1),
		RETURN(SECCOMP_RET_TRAP),
		RETURN(SECCOMP_RET_ALLOW),
	};
	cr_expect_not(ALLOWS(only_from_libc, .number = SYS_close));
}

Test(seccomp, only_actions_that_run_the_call_allow_it)
{
	const uint32_t actions[] = { SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD,
				     SECCOMP_RET_TRAP,	       SECCOMP_RET_ERRNO | 1,
				     SECCOMP_RET_USER_NOTIF,   SECCOMP_RET_TRACE,
				     SECCOMP_RET_LOG,	       SECCOMP_RET_ALLOW };

	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
		const struct sock_filter always[] = { RETURN(actions[i]) };
		cr_expect_eq(ALLOWS(always, .number = SYS_close), i >= G_N_ELEMENTS(actions) - 2);
	}
}
