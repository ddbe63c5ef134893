/* state.h: the settings, maps and per-thread scratch space that all the programs share. */
#pragma once
#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "heapwatch/heaps.h"
#include "heapwatch/records.h"
#include "heapwatch/site.h"
#include "heapwatch/target.h"
#include "registers.h"

const volatile __u64 ring_bytes; /* of each */
const volatile __u64 page_bytes;
const volatile __u32 ring_count;
const volatile __u64 min_size_bytes;
const volatile __u64 max_size_bytes;
const volatile __u64 sample_bytes; /* 0 tracks every block */
const volatile __u64 sample_seed;
const volatile bool paces;	    /* then each target's interval is that of its struct hw_pace */
const volatile bool injects;	    /* then the only probes in a target are on gates */
const volatile __u32 pid_namespace; /* heapwatch's, or 0 if that is the first one */

/* Every page size is a multiple of this, so a read within one such piece is within one page. Being
 * a constant, it costs the probes less than page_bytes. */
#define LEAST_PAGE_BYTES 4096

#define WINDOW_BYTES 2048

/* An allocator call that has not returned yet. */
struct pending_call {
	__u64 return_slot;    /* where its return address is on the stack; 0 if there is no call */
	__u64 return_address; /* 0 if it could not be read */
	__u64 size_bytes;
	__u64 pointer;		/* for operator new, the block that a call inside it gave */
	__u64 bp, base_pointer; /* the caller's */
	__u64 heap;		/* the argument that names one, or 0 */
	struct hw_site site;

	/* Low halves and hashes, which are only compared. */
	__u32 entry;
	__u32 callers;
	__u32 blocked_signals;

	__u32 outer_new; /* the index of the operator new that it runs inside */
	bool released;	 /* a resize whose old block the model was told about */
	bool left;	 /* it has jumped through a pointer, and reached no probe since */
};

struct callers {
	__u64 words[32];
};

/* For heaps.h. */
struct heap_state {
	__u64 program; /* that `by_default` is of */
	__u64 by_default;

	/* The mallctl under way. */
	__u64 name, second, new_value;
	__u64 control;
	__u64 arena; /* the one that it empties, or the default heap that it replaces */

	__u64 gate_heap, gate_sp; /* what the gate said of the call at that place */
	__u64 string_end, string_limit;
	__u64 words[16];
};

#define MAX_COPIED_SPANS 4

/* A copy of the stack being sent. On BPF's stack, 6.12's verifier would follow each value. */
struct copy_progress {
	__u64 base_id;	/* of the last copy, which this one may refer to */
	__u64 whole_ns; /* when the last whole copy was sent; 0 forces one */
	/* The parts still to copy are those before `span_count`, and the last goes first. */
	struct copy_span {
		__u64 next, top;
	} spans[MAX_COPIED_SPANS];
	__u64 span_count;
	__u64 bytes;
	struct hw_unchanged_record unchanged;
};

/* Uprobe programs can be preempted, so scratch space is the thread's and not the CPU's. */
struct thread_scratch {
	struct pending_call call; /* the one at hand; under --inject, the resize under way */

	/* The slots of the latest call and of the latest operator new, until they end here. */
	__u64 latest_call;
	__u64 latest_new;

	struct heap_state heaps;

	__u64 random;
	__u64 bytes_to_sample;
	__u64 sample_shift; /* of the pace that it was drawn at, and of the block being sent */

	__u64 syscall_began_ns;
	__u64 code_pages_before;
	__u64 break_before;

	/* The mapping of its latest sampled fault, unless that was a device's. */
	struct plain_mapping {
		__u64 start, end, seen_ns;
	} plain;

	struct copy_progress copy;
	__u64 space;
	__u32 stack_pointers[HW_MAX_FRAMES]; /* of the latest walk's frames: the low halves */
	bool has_python;		     /* that walk found Python frames */
	__u64 window_start;
	__u64 window_bytes;
	union {
		__u64 window[WINDOW_BYTES / 8];
		struct hw_chunk_record chunk;
		struct callers callers;
	};
	union {
		struct hw_stack_record stack;
		struct hw_code_record code;
	};
};

/* Who a program is running for. */
struct caller {
	struct hw_target *target;
	__u32 slot;
	__u32 tid;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, HW_MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct hw_target);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HW_MAX_FAMILY);
	__type(key, __u32);
	__type(value, struct hw_relative);
} family SEC(".maps");

/* By the task's address, which an exec does not change. Task storage will not do: while one thread
 * is preempted in a lookup, Linux 6.12 makes none for the other threads on that CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_THREADS);
	__type(key, __u64);
	__type(value, struct thread_scratch);
} threads SEC(".maps");

/* NULL when the table is full, or the kernel is short of memory. */
static __always_inline struct thread_scratch *current_thread(void)
{
	static const struct thread_scratch blank;
	__u64 task = bpf_get_current_task();

	struct thread_scratch *thread = bpf_map_lookup_elem(&threads, &task);
	if (thread)
		return thread;
	bpf_map_update_elem(&threads, &task, &blank, BPF_NOEXIST);
	return bpf_map_lookup_elem(&threads, &task);
}

/* For every task that exits, since its process may have been let go after its last call. */
static __always_inline void forget_thread(void)
{
	__u64 task = bpf_get_current_task();
	bpf_map_delete_elem(&threads, &task);
}

/* A struct pid's number in heapwatch's namespace, or 0. Global, so that it is verified once;
 * its argument must then be a plain number to the verifier, as BPF_CORE_READ gives. */
__noinline __u32 number_in_namespace(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	__u32 deepest = BPF_CORE_READ(pid, level);
	const char *numbers = (const char *)__builtin_preserve_access_index(&pid->numbers);

	for (__u32 level = 1; level <= deepest && level <= 32; level++) {
		const struct upid *upid =
			(const void *)(numbers + (__u64)level * bpf_core_type_size(struct upid));
		if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
	return pid_namespace ? number_in_namespace((__u64)BPF_CORE_READ(task, thread_pid))
			     : (__u32)task->pid;
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
	return pid_namespace
		       ? number_in_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid))
		       : (__u32)task->tgid;
}

/* Fails unless the current process is the one being watched in that slot. */
static __always_inline bool identify(struct caller *caller, __u32 slot)
{
	struct task_struct *task = bpf_get_current_task_btf();

	caller->slot = slot;
	caller->target = bpf_map_lookup_elem(&targets, &caller->slot);
	if (!caller->target || !caller->target->pid || caller->target->pid != pid_of(task))
		return false;
	caller->tid = tid_of(task);
	return true;
}

static __always_inline struct hw_losses *losses(const struct caller *caller)
{
	return &caller->target->losses[caller->target->image % HW_LOSS_SETS];
}

/* 0 if it cannot be read. */
static __always_inline __u64 read_word(__u64 address)
{
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

static __always_inline void count(__u64 *counter)
{
	__sync_fetch_and_add(counter, 1);
}
