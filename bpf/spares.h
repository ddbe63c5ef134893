/* spares.h: two programs for one tracepoint, of which exactly one acts.
 *
 * Since Linux 7.0 a tracepoint's program can be preempted, and until it resumes the kernel skips it
 * for every other task on that CPU. A spare, attached after it, takes what it missed. */
#pragma once
#include "state.h"

const volatile bool has_spares;

/* By task, the event that the first program has just seen. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u64);
} seen_events SEC(".maps");

/* Events of any process that a spare took. The first program's misses, less these, are what both
 * have missed. */
__u64 taken_by_spare[HW_TASK_EVENTS];

/* Rises at both ends of the family's calls that make a task. While it stands still, a fork that
 * both programs missed was a stranger's. */
__u64 family_clone_calls;

static __always_inline void count_clone_call(const struct pt_regs *regs)
{
	if (!syscall_makes_task(syscall_number(regs)))
		return;

	__u32 pid = pid_of(bpf_get_current_task_btf());
	if (bpf_map_lookup_elem(&family, &pid))
		count(&family_clone_calls);
}

/* `subject` tells the event from the task's others of that kind. */
static __always_inline bool is_my_turn(bool is_spare, enum hw_task_event kind, __u64 subject)
{
	__u64 task = bpf_get_current_task(), event = subject * HW_TASK_EVENTS + kind;
	if (!is_spare)
		return !has_spares || !bpf_map_update_elem(&seen_events, &task, &event, BPF_ANY);

	const __u64 *seen = bpf_map_lookup_elem(&seen_events, &task);
	bool was_seen = seen && *seen == event;
	bpf_map_delete_elem(&seen_events, &task);
	if (!was_seen)
		count(&taken_by_spare[kind]);
	return !was_seen;
}
