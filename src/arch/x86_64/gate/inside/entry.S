/* The start of the gate's code: its header, and the routines that stubs call. */
	.section .header, "ax"
	.globl gate_header, gate_trap
	.hidden gate_header, gate_trap

/* struct gate_header. The installer fills in the rest. */
gate_header:
	.quad 0
	.long before - gate_header, after - gate_header, gate_trap - gate_header
	.balign 64, 0

/* Takes a union gate_call on the stack. A compiler that sees the allocator's code may keep values
 * in any register that it does not use, so all are kept. The zero flag is clear for true. */
.macro routine name
\name:
	.irp register, rbp, rax, r11, r10, r9, r8, rcx, rdx, rsi, rdi
	push %\register
	.endr
	mov %rsp, %rdi
	call gate_\name
	test %al, %al
	.irp register, rdi, rsi, rdx, rcx, r8, r9, r10, r11, rax, rbp
	pop %\register
	.endr
	ret $8
.endm

	routine before
	routine after

/* The uprobe goes here. Every kernel emulates the one-byte nop. */
gate_trap:
	nop
	ret
