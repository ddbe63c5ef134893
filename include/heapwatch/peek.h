/* heapwatch/peek.h: what bpf/peek.bpf.c is asked, and where it answers. */
#pragma once
#include <linux/types.h>

#define HW_PEEK_BYTES 4096

struct hw_peek {
	__u64 address; /* in the kernel */
	__u32 size_bytes;
	__u32 cpu;
	__u64 task;	/* the caller's task_struct */
	__u64 map;	/* a per-CPU array */
	__u64 cpu_slot; /* where that array has the value of `cpu` */
	__u8 bytes[HW_PEEK_BYTES];
};
