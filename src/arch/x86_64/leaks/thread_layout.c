#include "leaks/thread_layout.h"

#include <sys/syscall.h>

#include "leaks/xsave.h"

bool registers_are_in_exit(const struct user_regs_struct *registers)
{
	return registers->orig_rax == SYS_exit_group || registers->orig_rax == SYS_exit;
}

/* In a system call, the instruction pointer is past the instruction that made it. */
struct hw_regs registers_for_unwinding(const struct user_regs_struct *registers)
{
	bool is_in_call = (int64_t)registers->orig_rax >= 0;
	return (struct hw_regs){ registers->rip - is_in_call, registers->rsp, registers->rbp,
				 .bx = registers->rbx };
}

void registers_append_live(const struct user_regs_struct *registers, GBytes *vectors, GArray *words)
{
	const struct user_regs_struct *r = registers;

	/* Of a thread that called exit, only the callee-saved ones can matter. */
	if (registers_are_in_exit(r)) {
		uint64_t kept[] = { r->rbx, r->rbp, r->r12,	r->r13,	   r->r14,
				    r->r15, r->rsp, r->fs_base, r->gs_base };
		g_array_append_vals(words, kept, G_N_ELEMENTS(kept));
		return;
	}
	g_array_append_vals(words, r, sizeof(*r) / sizeof(uint64_t));
	if (vectors)
		xsave_read_registers(xsave_components_of_cpu(), vectors, words);
}
