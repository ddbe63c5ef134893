/* faults.h: the first touches of pages, from a software perf event on the target's threads.
 *
 * The event comes when a minor fault has been served, and before its instruction runs again. So a
 * page that is new is still all zeros, unlike one that was copied on a write, came from a file or
 * from swap, or was only moved. User space then asks whether it is anonymous, and how large. */
#pragma once
#include "heapwatch/faults.h"
#include "probes.h"

/* A sample owes this, and so many times the time that it took. So in the long run there are under
 * a thousand a second, which take under 2% of a core. */
#define SAMPLE_DEBT_NS 1000000
#define DEBT_PER_NS 50
/* Each quarter of a second that is owed halves the share of faults that are sampled. */
#define HALVING_SHIFT 28
#define MOST_HALVINGS 20
/* A longer run was held up by a hypervisor. */
#define LONGEST_SAMPLE_NS 1000000
/* A thread's scratch space outlasts a detach, after which changes go unseen. */
#define PLAIN_MAPPING_LIFE_NS 100000000

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, HW_MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct hw_faults);
} faults SEC(".maps");

/* The latest samples, each with its fault's number. A page that is given back and touched again
 * between two checks would otherwise go on counting, on top of the newer samples. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, HW_MAX_SAMPLED_PAGES);
	__type(key, struct hw_block_key);
	__type(value, __u64);
} sampled_pages SEC(".maps");

/* Global, so that its loop is verified once. */
__noinline int is_blank(struct thread_scratch *thread, __u64 address)
{
	if (!thread || bpf_probe_read_user(thread->window, WINDOW_BYTES, (const void *)address))
		return false;

	__u64 bits = 0;
	for (int i = 0; i < WINDOW_BYTES / 8; i++)
		bits |= thread->window[i];
	return !bits;
}

static long take_if_plain(struct task_struct *task __attribute__((unused)),
			  struct vm_area_struct *vma, struct plain_mapping *found)
{
	if (!(BPF_CORE_READ(vma, vm_flags) & (VM_IO | VM_PFNMAP | VM_MIXEDMAP))) {
		found->start = vma->vm_start;
		found->end = vma->vm_end;
	}
	return 0;
}

/* A device's registers are mapped by faults too, and to read them can change the device. While
 * another thread changes the mappings there is no telling, so the page goes unread and passes. */
static __always_inline bool may_be_new(struct thread_scratch *thread, __u64 page, __u64 remapped_ns)
{
	struct plain_mapping plain = thread->plain;
	__u64 now = bpf_ktime_get_ns();

	/* To ask may cost an interrupt. */
	if (page < plain.start || page >= plain.end || plain.seen_ns <= remapped_ns ||
	    now - plain.seen_ns > PLAIN_MAPPING_LIFE_NS) {
		plain = (struct plain_mapping){ .seen_ns = now };
		if (bpf_find_vma(bpf_get_current_task_btf(), page, take_if_plain, &plain, 0))
			return true;
		thread->plain = plain;
	}
	return plain.end && is_blank(thread, page) && is_blank(thread, page + WINDOW_BYTES);
}

static __always_inline void note_remapping(__u32 slot, __u64 now)
{
	struct hw_faults *state = bpf_map_lookup_elem(&faults, &slot);
	if (state)
		state->remapped_ns = now;
}

/* `bytes` is what the page stands for as a sample, or 0 if it only ends an earlier one. */
static __always_inline bool take_page(const struct caller *caller, __u64 page, __u64 bytes,
				      __u64 fault, __u64 remapped_ns)
{
	struct hw_block_key key = block_key(caller, page);
	struct thread_scratch *thread = current_thread();
	if (!thread)
		return false;
	if (!may_be_new(thread, page, remapped_ns))
		return true;

	if (!bytes) {
		if (send_address(caller, HW_TOUCH_AGAIN, page))
			bpf_map_delete_elem(&sampled_pages, &key);
		return true;
	}

	/* These are the program's registers also if the kernel faulted, in a system call. */
	const struct pt_regs *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	start_walk_at(thread, regs);
	if ((long)syscall_number(regs) < 0)
		thread->stack.regs.pc = instruction_pointer(regs);
	bpf_map_update_elem(&sampled_pages, &key, &fault, BPF_ANY);
	return send_block(caller, thread, HW_TOUCH, page, bytes);
}

/* In an exec the registers are still the old program's. At an exit, scratch space would stay. */
static __always_inline bool runs_program(struct task_struct *task)
{
	return !(task->flags & PF_EXITING) && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

SEC("perf_event")
int on_page_fault(struct bpf_perf_event_data *event)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = pid_of(task);
	const struct hw_relative *relative = bpf_map_lookup_elem(&family, &pid);
	struct caller caller;
	if (!relative || !identify(&caller, relative->slot))
		return 0;

	__u32 slot = caller.slot;
	__u64 page = event->addr & -page_bytes;
	struct hw_faults *state = bpf_map_lookup_elem(&faults, &slot);
	struct hw_cost *cost = bpf_map_lookup_elem(&costs, &slot);
	if (!state || !cost)
		return 0;
	cost->faults++;

	/* A thread that began during the attach may have two events, which both see each fault. */
	__u64 fault = hw_mix(hw_mix(sample_seed + caller.tid) + task->min_flt);
	struct hw_block_key key = block_key(&caller, page);
	const __u64 *earlier = bpf_map_lookup_elem(&sampled_pages, &key);
	bool was_sampled = false;
	if (earlier) {
		if (*earlier == fault)
			return 0;
		was_sampled = true;
	}

	/* The chance depends only on earlier faults, so the weights are unbiased. */
	__u64 now = bpf_ktime_get_ns();
	__u64 owed_ns = state->paid_at_ns;
	owed_ns = owed_ns > now ? owed_ns - now : 0;
	__u64 halvings = owed_ns >> HALVING_SHIFT;
	if (halvings > MOST_HALVINGS)
		halvings = MOST_HALVINGS;
	__u64 bytes = fault & ((1ULL << halvings) - 1) ? 0 : page_bytes << halvings;
	if ((!bytes && !was_sampled) || (page >= state->own_start && page < state->own_end) ||
	    !runs_program(task))
		return 0;

	if (!take_page(&caller, page, bytes, fault, state->remapped_ns))
		__sync_fetch_and_add(&state->dropped_bytes, bytes);

	__u64 took_ns = bpf_ktime_get_ns() - now;
	if (took_ns > LONGEST_SAMPLE_NS)
		took_ns = LONGEST_SAMPLE_NS;
	cost->fault_ns += took_ns;
	/* Threads may lose each other's debts, which only delays the next halving. */
	state->paid_at_ns = now + owed_ns + took_ns * DEBT_PER_NS + (bytes ? SAMPLE_DEBT_NS : 0);
	return 0;
}
