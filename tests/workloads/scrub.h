/* scrub.h: for programs that are scanned for leaks. */
#pragma once
#include "workload.h"

/* All that SSE, AVX and AVX-512 have. XRSTOR from an empty area zeroes them and marks them unused.
 */
static inline __attribute__((always_inline)) void clear_vector_registers(void)
{
	enum {
		COMPONENTS = 0xe6,
		DEFAULT_MXCSR = 0x1f80
	};
	static const uint64_t area[512] __attribute__((aligned(64))) = { 0, 0, 0, DEFAULT_MXCSR };

	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("xrstor %0" ::"m"(area), "a"(COMPONENTS), "d"(0));
	else
		__asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
				 "pxor %xmm\\r, %xmm\\r\n.endr");
}

/* Stale copies of a pointer would hide its block from any scanner. */
FRAME static void scrub(void)
{
	char stack[32768];
	explicit_bzero(stack, sizeof(stack));
	clear_vector_registers();
	__asm__ volatile(".irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n xor %%\\r, %%\\r\n.endr" ::
				 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11",
				   "memory");
}
