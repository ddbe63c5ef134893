/* proc/proc_memory.h: the kernel's counters of a process's memory. Anyone may read them, and that
 * walks no page table and waits for nothing in the process. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct proc_memory {
	uint32_t uid;		/* effective */
	int64_t resident_bytes; /* the next two, and the pages of files */
	int64_t anon_bytes;	/* with hugetlb pages, of which the counter has shared ones too */
	int64_t shared_bytes;	/* tmpfs, memfd, System V and shared anonymous mappings */
	int64_t swap_bytes;
};

/* False if the process is gone, or has no memory: a zombie or a kernel thread. */
bool proc_memory_read(uint32_t pid, struct proc_memory *out);
