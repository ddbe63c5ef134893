/* Programs that do nothing, under the names of heapwatch's own. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "heapwatch/site.h"

#define EMPTY_PROBE(name)                                                                          \
	SEC("uprobe") int name(void)                                                               \
	{                                                                                          \
		return 0;                                                                          \
	}

EMPTY_PROBE(perf_entry)
EMPTY_PROBE(perf_return)
EMPTY_PROBE(multi_entry)
EMPTY_PROBE(multi_return)

/* Declines the return of free, which would be a fourth probe. */
SEC("uprobe")
int session(struct pt_regs *regs)
{
	union {
		__u64 word;
		struct hw_site site;
	} cookie = { bpf_get_attach_cookie(regs) };

	return cookie.site.call == HW_CALL_FREE;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
