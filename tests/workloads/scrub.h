/* scrub.h: for programs that are scanned for leaks. */
#pragma once
#include "workload.h"

/* Stale copies of a pointer would hide its block from any scanner. */
FRAME static void scrub(void)
{
	char stack[32768];
	explicit_bzero(stack, sizeof(stack));
	__asm__ volatile(
		".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %%xmm\\r, %%xmm\\r\n.endr\n"
		".irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n xor %%\\r, %%\\r\n.endr" ::
			: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
}
