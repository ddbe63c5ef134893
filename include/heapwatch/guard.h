/* heapwatch/guard.h: where a process has breakpoints, so that BPF can halt it before it runs a copy
 * of them. The kernel knows a breakpoint by its file, and kills a process that hits any other. */
#pragma once
#include <linux/types.h>

#define HW_MAX_GUARDS 8
#define HW_MAX_PROBED_FILES 4096

/* Without the inode, which overlayfs numbers in two ways. */
struct hw_content_id {
	__u64 size_bytes;
	__u64 modified_ns;
};

/* The pages of a file that have probes, by offset. */
struct hw_probed_pages {
	__u64 start;
	__u64 end;
	__u64 bits; /* for each, its number modulo 64 */
};

struct hw_guard {
	struct hw_content_id file;
	struct hw_probed_pages pages; /* `end` is 0 if the guard is unused */
	__u64 base;		      /* an offset in the file, plus this, is an address */
};

/* One process's. A child inherits them, and an exec ends them. */
struct hw_guards {
	struct hw_guard each[HW_MAX_GUARDS];
};
