/* stacks.h: walks the current thread's stack, and tells user space of each new one. */
#pragma once
#include "copies.h"
#include "heapwatch/rule_cache.h"
#include "python_stacks.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct hw_rule_bucket);
} rules SEC(".maps");

/* What bpf_loop passes on must be on the stack. */
struct frame_walker {
	struct thread_scratch *thread;
};

/* A read costs much the same whatever its size, so the stack is read in windows. One ends with
 * its page, since the next may be untouched, and a fault costs more than a second read. */
static __always_inline __u64 read_stack(void *stack, __u64 address)
{
	struct thread_scratch *thread = stack;
	__u64 offset = address - thread->window_start;

	if (offset >= thread->window_bytes) {
		__u64 bytes = LEAST_PAGE_BYTES - address % LEAST_PAGE_BYTES;
		if (bytes > WINDOW_BYTES)
			bytes = WINDOW_BYTES;
		thread->window_start = address;
		thread->window_bytes = bytes;
		/* A failed read leaves zeros. */
		bpf_probe_read_user(thread->window, bytes, (const void *)address);
		offset = 0;
	}
	return thread->window[offset / 8 % (WINDOW_BYTES / 8)];
}

static __always_inline struct hw_rule find_rule(__u64 space, __u64 pc)
{
	__u64 tag = hw_rule_tag(space, pc);
	__u32 index = hw_rule_bucket_index(tag, cache_buckets);

	const struct hw_rule_bucket *bucket = bpf_map_lookup_elem(&rules, &index);
	return bucket ? hw_rule_find(bucket, tag) : (struct hw_rule){ 0 };
}

static long walk_frame(__u32 depth, struct frame_walker *walker)
{
	struct thread_scratch *thread = walker->thread;
	struct hw_stack_record *stack = &thread->stack;
	__u64 pc = stack->regs.pc;

	/* User space never learns of a pc in the kernel's page, so it has no rule. */
	struct hw_rule rule = find_rule(thread->space, pc);
	if (rule.kind == HW_RULE_MISSING) {
		stack->regs.pc = pc = program_pc(pc, stack->regs.sp);
		rule = find_rule(thread->space, pc);
	}
	if (rule.kind == HW_RULE_MISSING) {
		hw_unwind_settle(&stack->regs, read_stack, thread);
		stack->state = pc ? HW_WALK_UNFINISHED : HW_WALK_BROKEN;
		return 1;
	}

	__u64 word = hw_frame_word(&stack->regs, rule, read_stack, thread);
	stack->frames[depth % HW_MAX_FRAMES] = word;
	thread->stack_pointers[depth % HW_MAX_FRAMES] = stack->regs.sp;
	stack->depth = depth + 1;
	stack->id = hw_chain(stack->id, word);

	enum hw_walk state = hw_unwind_step(&stack->regs, rule, read_stack, thread);
	if (state == HW_WALK_ON)
		return 0;
	stack->state = state;
	return 1;
}

/* Global, like send_stack, so that it is verified once. */
__noinline int walk_frames(struct hw_target *target, struct thread_scratch *thread)
{
	if (!target || !thread)
		return 0;

	struct hw_stack_record *stack = &thread->stack;
	struct frame_walker walker = { .thread = thread };

	stack->generation = target->generation;
	thread->space = hw_space(target->salt, stack->generation);
	stack->id = thread->space;
	stack->depth = 0;
	stack->state = HW_WALK_CUT;
	bpf_loop(HW_MAX_FRAMES, walk_frame, &walker, 0);

	__u64 python = 0;
	if (target->python_image == target->image)
		python = walk_python(thread, &target->python);
	thread->has_python = python;
	stack->id += python;

	if (stack->state == HW_WALK_UNFINISHED)
		stack->id = hw_mix(hw_mix(stack->header.time_ns) + stack->header.tid) | HW_ONE_OFF;
	else
		stack->id = hw_mix(stack->id + stack->state) & ~HW_ONE_OFF;
	return 0;
}

/* Walks from thread->stack.regs, and leaves the rest of that record filled in.
 * The window must be empty or fresh. */
static __always_inline void walk_stack(const struct caller *caller, struct thread_scratch *thread,
				       __u64 now)
{
	thread->stack.header = header_for(caller, HW_STACK, now);
	walk_frames(caller->target, thread);
}

static __always_inline bool send_frames(struct thread_scratch *thread, enum hw_sleep wake)
{
	if (thread->has_python && !send_python_frames(thread))
		return false;

	__u64 depth = thread->stack.depth;
	if (depth > HW_MAX_FRAMES)
		return false;
	return bpf_ringbuf_output(own_ring(), &thread->stack,
				  offsetof(struct hw_stack_record, frames) + depth * 8,
				  wake_if(wake)) == 0;
}

/* Call it after sending the record that uses the stack's id. */
__noinline int send_stack(struct thread_scratch *thread)
{
	if (!thread)
		return 0;

	__u64 id = thread->stack.id;
	if (id & HW_ONE_OFF) {
		send_copy(thread);
		/* The sooner user space adds the rule, the fewer copies follow. */
		send_frames(thread, HW_NAPPING);
	} else if (!was_sent(id) && send_frames(thread, HW_IDLE)) {
		note_sent(id);
	}
	return 0;
}

/* Sends a block or a mapping with the stack that starts at thread->stack.regs. */
static __always_inline bool send_block(const struct caller *caller, struct thread_scratch *thread,
				       enum hw_record_kind kind, __u64 address, __u64 size_bytes)
{
	__u64 now = bpf_ktime_get_ns();
	if (!has_room(SHARE_ALLOCS))
		return false;
	walk_stack(caller, thread, now);

	struct hw_block_record *record = bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0);
	if (!record)
		return false;
	record->header = header_for(caller, kind, now);
	record->header.sample_shift = thread->sample_shift;
	record->address = address;
	record->size_bytes = size_bytes;
	record->stack_id = thread->stack.id;
	bpf_ringbuf_submit(record, wake_if(HW_IDLE));

	send_stack(thread);
	return true;
}

/* Sets the next walk to start in the frame that `return_address` leads to. */
static __always_inline void start_walk(struct thread_scratch *thread, __u64 return_address,
				       __u64 sp, __u64 bp, __u64 base)
{
	thread->stack.regs = (struct hw_regs){ return_address - 1, sp, bp, base, 0 };
	thread->window_bytes = 0;
}

/* The same, for the registers of a system call. */
static __always_inline void start_walk_at(struct thread_scratch *thread, const struct pt_regs *regs)
{
	start_walk(thread, instruction_pointer(regs), stack_pointer(regs), frame_pointer(regs),
		   base_pointer(regs));
}
