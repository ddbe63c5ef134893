/* heapwatch/faults.h: what BPF and user space share about one target's page faults. */
#pragma once
#include <linux/types.h>

#define HW_MAX_SAMPLED_PAGES 16384

/* By slot, in a table that user space maps. */
struct hw_faults {
	/* Each sample puts this off. The further it is ahead of now, the fewer faults are sampled.
	 */
	__u64 paid_at_ns;
	__u64 dropped_bytes; /* a running total of what the samples that were lost stood for */
	__u64 own_start;     /* heapwatch's own memory in the target, whose pages do not count */
	__u64 own_end;
	__u64 remapped_ns; /* when a call last changed its mappings */
};
