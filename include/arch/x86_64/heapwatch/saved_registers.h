/* heapwatch/saved_registers.h: what the kernel keeps of a thread that is not on a CPU. */
#pragma once
#include <linux/types.h>

#define HW_MOST_VECTOR_BYTES 16384 /* with AMX, an XSAVE area has about 11,000 */

struct hw_saved_registers {
	__u64 general[21]; /* as struct pt_regs is, and as struct user_regs_struct begins */
	__u64 fs_base, gs_base;
};
