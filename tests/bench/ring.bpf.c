/* Sends records as the probes do, with nothing in between, so that only the ring is timed. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "heapwatch/records.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

static long send_record(__u32 index, const __u64 *ring_bytes)
{
	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= *ring_bytes)
		return 1;
	struct hw_block_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record)
		return 1;
	*record = (struct hw_block_record){ .address = index };
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Returns how many it tried to send. */
SEC("raw_tp")
int flood(const __u64 *arguments)
{
	__u64 ring_bytes = bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE);
	return (int)bpf_loop(arguments[0], send_record, &ring_bytes, 0);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
