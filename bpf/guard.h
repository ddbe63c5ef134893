/* guard.h: halts a process that replaces or unprotects code with breakpoints in it, as huge-page
 * loaders and hooking libraries do. User space mends its copies and lets it go on. */
#pragma once
#include "heapwatch/guard.h"
#include "ring.h"

/* Only the dynamic loader passes it, and that maps files, never copies. */
#define MAP_DENYWRITE 0x800

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_PROBED_FILES);
	__type(key, struct hw_content_id);
	__type(value, struct hw_probed_pages);
} probed_files SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_FAMILY);
	__type(key, __u32);
	__type(value, struct hw_guards);
} guards SEC(".maps");

/* By pid, the thread that got the signal. While a process is here it is not halted again. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HW_MAX_TARGETS);
	__type(key, __u32);
	__type(value, __u32);
} halted SEC(".maps");

__u64 halt_count;

/* The kernel puts the probes that it has into each new mapping of their file. */
static __noinline void guard_mapping(__u32 pid, const struct hw_code_record *code)
{
	static const struct hw_guards none;
	struct hw_content_id file = { code->file.size_bytes, code->file.modified_ns };
	const struct hw_probed_pages *pages = bpf_map_lookup_elem(&probed_files, &file);
	__u64 base = code->start - code->file_offset;
	if (!pages || base + pages->start >= code->end || base + pages->end <= code->start)
		return;

	bpf_map_update_elem(&guards, &pid, &none, BPF_NOEXIST);
	struct hw_guards *own = bpf_map_lookup_elem(&guards, &pid);
	if (!own)
		return;
	for (int i = 0; i < HW_MAX_GUARDS; i++) {
		if (own->each[i].pages.end && own->each[i].base == base)
			return;
	}
	for (int i = 0; i < HW_MAX_GUARDS; i++) {
		if (!own->each[i].pages.end) {
			own->each[i] = (struct hw_guard){ file, *pages, base };
			return;
		}
	}
}

static __always_inline void inherit_guards(__u32 parent, __u32 child)
{
	const struct hw_guards *inherited = bpf_map_lookup_elem(&guards, &parent);
	if (inherited)
		bpf_map_update_elem(&guards, &child, inherited, BPF_ANY);
}

/* The signal takes effect as the system call returns, before the thread's next instruction. */
static __always_inline void halt(__u32 pid)
{
	__u32 tid = tid_of(bpf_get_current_task_btf());
	if (bpf_map_update_elem(&halted, &pid, &tid, BPF_NOEXIST))
		return;
	if (bpf_send_signal_thread(SIGSTOP)) {
		bpf_map_delete_elem(&halted, &pid);
		return;
	}
	count(&halt_count);
	struct hw_header record = { .kind = HW_HALT, .tid = tid, .time_ns = bpf_ktime_get_ns() };
	bpf_ringbuf_output(own_ring(), &record, sizeof(record), wake_if(HW_NAPPING));
}

/* Global, so that it is verified once. */
__noinline int touches_probes(const struct hw_guard *guard, __u64 start, __u64 end)
{
	if (!guard)
		return false;
	__u64 first = guard->base + guard->pages.start, last = guard->base + guard->pages.end;
	first = start > first ? start : first;
	last = end < last ? end : last;
	if (first >= last)
		return false;

	__u64 pages = (last - first + page_bytes - 1) / page_bytes;
	__u64 turn = (first - guard->base) / page_bytes % 64;
	__u64 bits = guard->pages.bits >> turn | guard->pages.bits << (-turn % 64);
	return pages >= 64 || (bits & ((1ULL << pages) - 1));
}

static __always_inline bool touches_program(__u64 start, __u64 end)
{
	const struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	return start < mm->end_code && end > mm->start_code;
}

/* Runs at both ends of the call, since the kernel may skip either. At the entry `result` is 0. */
static __noinline void guard_call(const struct pt_regs *regs, __u64 result)
{
	__u32 pid = pid_of(bpf_get_current_task_btf());
	struct hw_guards *own = bpf_map_lookup_elem(&guards, &pid);
	if (!own || result >= -(__u64)MAX_ERRNO)
		return;

	__u64 start = SYSCALL_ARGUMENT(regs, 1), bytes = SYSCALL_ARGUMENT(regs, 2);
	__u64 number = syscall_number(regs), flags = SYSCALL_ARGUMENT(regs, 4);
	bool unloads = false;
	if (number == NR_MMAP) {
		if (!result && !(flags & MAP_FIXED))
			return;
		unloads = flags & MAP_DENYWRITE || (result && result != start);
		start = result ?: start;
	} else if (number == NR_MREMAP) {
		if (!(flags & MREMAP_FIXED))
			return;
		start = SYSCALL_ARGUMENT(regs, 5);
		bytes = SYSCALL_ARGUMENT(regs, 3);
	} else if (number == NR_MUNMAP) {
		/* A library goes for good. The program's own code is about to come back. */
		if (touches_program(start, start + bytes))
			return;
		unloads = true;
	} else if (!(SYSCALL_ARGUMENT(regs, 3) & (PROT_WRITE | PROT_EXEC))) {
		return;
	}

	for (int i = 0; i < HW_MAX_GUARDS; i++) {
		if (!touches_probes(&own->each[i], start, start + bytes))
			continue;
		if (!unloads) {
			halt(pid);
			return;
		}
		own->each[i].pages.end = 0;
	}
}
