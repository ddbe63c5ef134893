/* Reads kernel memory for memory/kernel_view.c. These programs are attached to nothing: each runs
 * only when heapwatch calls it. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "heapwatch/peek.h"

char peek_license[] SEC("license") = "Dual MIT/GPL";

struct hw_peek peek;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} per_cpu SEC(".maps");

SEC("syscall")
int peek_bytes(void)
{
	__u64 size_bytes = peek.size_bytes;
	return size_bytes > HW_PEEK_BYTES ||
	       bpf_probe_read_kernel(peek.bytes, size_bytes, (void *)peek.address);
}

SEC("syscall")
int peek_own_addresses(void)
{
	__u32 key = 0;
	peek.task = bpf_get_current_task();
	peek.map = (__u64)&per_cpu;
	peek.cpu_slot = (__u64)bpf_map_lookup_percpu_elem(&per_cpu, &key, peek.cpu);
	return 0;
}
