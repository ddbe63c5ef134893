/* Programs that do nothing, under the names of heapwatch's own. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#define EMPTY_PROBE(name)                                                                          \
	SEC("uprobe") int name(void)                                                               \
	{                                                                                          \
		return 0;                                                                          \
	}

EMPTY_PROBE(perf_entry)
EMPTY_PROBE(multi_entry)

char LICENSE[] SEC("license") = "Dual MIT/GPL";
