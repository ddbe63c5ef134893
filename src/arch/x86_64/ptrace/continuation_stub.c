#include "ptrace/continuation_stub.h"

#include <errno.h>
#include <glib.h>

G_STATIC_ASSERT(offsetof(struct stub_frame, second) == 16 &&
		offsetof(struct stub_frame, original) == 72 &&
		offsetof(struct stub_frame, return_ip) == 128);

/* A system call keeps all registers but rax, rcx and r11. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
	".macro load_arguments at\n"
	"	mov \\at(%rsp), %rdi\n"
	"	mov \\at+8(%rsp), %rsi\n"
	"	mov \\at+16(%rsp), %rdx\n"
	"	mov \\at+24(%rsp), %r10\n"
	"	mov \\at+32(%rsp), %r8\n"
	"	mov \\at+40(%rsp), %r9\n"
	".endm\n"
	".globl continuation_stub\n"
	"continuation_stub:\n"
	"0:	syscall\n"
	"	cmp 8(%rsp), %rax\n"
	"	jne 1f\n"
	"	add %rax, (%rsp)\n"
	"	movq $" G_STRINGIFY(NO_RESULT) ", 8(%rsp)\n"
	"	mov 16(%rsp), %rax\n"
	"	load_arguments 24\n"
	"	jmp 0b\n"
	"1:	mov (%rsp), %rcx\n"
	"	jrcxz 3f\n"
	"	test %rax, %rax\n"
	"	js 2f\n"
	"	add %rax, %rcx\n"
	"2:	mov %rcx, %rax\n"
	"3:	cmpl $" G_STRINGIFY(SYS_connect) ", 72(%rsp)\n"
	"	jne 4f\n"
	"	cmp $-" G_STRINGIFY(EALREADY) ", %eax\n"
	"	jne 4f\n"
	"	mov $-" G_STRINGIFY(EINPROGRESS) ", %rax\n"
	"4:	load_arguments 80\n"
	"	mov 128(%rsp), %rcx\n"
	"	mov 136(%rsp), %rsp\n"
	"	jmp *%rcx\n"
	"	.org continuation_stub + " G_STRINGIFY(STUB_BYTES) ", 0xcc\n"
	".popsection\n");
/* clang-format on */
