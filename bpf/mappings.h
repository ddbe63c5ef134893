/* mappings.h: mmap, munmap, mremap, brk, shmat and shmdt, seen as system calls because the loader
 * bypasses libc. These programs run for every system call on the host, so they look at its number
 * first. */
#pragma once
#include "backing.h"
#include "calls.h"
#include "code.h"
#include "faults.h"
#include "heapwatch/gate.h"
#include "probes.h"
#include "spares.h"

/* In place of the time at which a thread's call began, once its end has been dealt with. */
#define CALL_ENDED 1

/* Sets of system calls, so that one test passes over all the others. */
#define CALL_BIT(number) (1ULL << ((number)-NR_MMAP))
#define GUARDED_CALLS                                                                              \
	(CALL_BIT(NR_MMAP) | CALL_BIT(NR_MUNMAP) | CALL_BIT(NR_MREMAP) | CALL_BIT(NR_MPROTECT))
#define MEMORY_CALLS (GUARDED_CALLS | CALL_BIT(NR_BRK) | CALL_BIT(NR_SHMAT) | CALL_BIT(NR_SHMDT))

static __always_inline bool is_among(const struct pt_regs *regs, __u64 calls)
{
	__u64 bit = syscall_number(regs) - NR_MMAP;
	return bit < 64 && calls >> bit & 1;
}

static __always_inline __u64 whole_pages(__u64 bytes)
{
	return (bytes + page_bytes - 1) & -page_bytes;
}

static __always_inline struct thread_scratch *mapping_thread(const struct pt_regs *regs,
							     struct caller *caller)
{
	if (syscall_number(regs) == NR_MPROTECT)
		return NULL;

	__u32 pid = pid_of(bpf_get_current_task_btf());
	const struct hw_relative *relative = bpf_map_lookup_elem(&family, &pid);
	if (!relative || !identify(caller, relative->slot))
		return NULL;

	struct thread_scratch *thread = current_thread();
	if (!thread)
		count(&losses(caller)->dropped_mappings);
	return thread;
}

SEC("tp_btf/sys_enter")
int on_syscall_entry(const __u64 *args)
{
	const struct pt_regs *regs = (const struct pt_regs *)args[0];
	count_clone_call(regs);
	if (!is_among(regs, MEMORY_CALLS))
		return 0;
	if (is_among(regs, GUARDED_CALLS))
		guard_call(regs, 0);

	struct caller caller;
	struct thread_scratch *thread = mapping_thread(regs, &caller);
	if (!thread)
		return 0;
	/* The kernel skipped the end of the thread's last call. */
	if (thread->syscall_began_ns > CALL_ENDED)
		count(&losses(&caller)->dropped_mappings);
	thread->syscall_began_ns = bpf_ktime_get_ns();
	thread->code_pages_before = bpf_get_current_task_btf()->mm->exec_vm;
	if (syscall_number(regs) == NR_BRK)
		thread->break_before = bpf_get_current_task_btf()->mm->brk;
	return 0;
}

/* `code_bytes` is how much executable memory the call itself put in that range. */
static __noinline void send_unmap(const struct caller *caller, struct thread_scratch *thread,
				  __u64 address, __u64 size_bytes, __u64 code_bytes)
{
	struct hw_unmap_record record = {
		.header = header_for(caller, HW_UNMAP, thread->syscall_began_ns),
		.address = address,
		.size_bytes = size_bytes,
		/* A program can only replace its own code by a copy, which keeps its names. */
		.had_code = bpf_get_current_task_btf()->mm->exec_vm <
				    thread->code_pages_before + code_bytes / page_bytes &&
			    !touches_program(address, address + size_bytes),
	};

	if (record.had_code)
		raise_generation(caller->target);
	if ((!record.had_code && !has_room(SHARE_FREES)) ||
	    bpf_ringbuf_output(own_ring(), &record, sizeof(record), wake_if(HW_IDLE)))
		count(&losses(caller)->dropped_mappings);
}

/* What a call has mapped. */
struct new_range {
	__u64 address;
	__u64 size_bytes; /* 0 if that is not known */
	__u32 kind;	  /* HW_MAPPING_KINDS if there is nothing to report */
};

static __always_inline void send_range(const struct pt_regs *regs, const struct caller *caller,
				       struct thread_scratch *thread, struct new_range range)
{
	if (range.kind >= HW_MAPPING_KINDS || is_in_allocator(caller, thread, stack_pointer(regs)))
		return;

	start_walk_at(thread, regs);
	if (!range.size_bytes ||
	    !send_block(caller, thread, HW_MAP, range.address | range.kind, range.size_bytes))
		count(&losses(caller)->dropped_mappings);
}

static __always_inline struct new_range on_mmap(const struct pt_regs *regs,
						const struct caller *caller,
						struct thread_scratch *thread, __u64 address)
{
	__u64 size_bytes = whole_pages(SYSCALL_ARGUMENT(regs, 2));
	__u64 protection = SYSCALL_ARGUMENT(regs, 3), flags = SYSCALL_ARGUMENT(regs, 4);
	__u64 fd = SYSCALL_ARGUMENT(regs, 5), offset = SYSCALL_ARGUMENT(regs, 6);
	bool executable = protection & PROT_EXEC;

	if (flags & MAP_FIXED) {
		/* The kernel counts writable code as data. */
		bool counts_as_code = executable && !(protection & PROT_WRITE);
		send_unmap(caller, thread, address, size_bytes, counts_as_code ? size_bytes : 0);
	}

	__u32 kind = kind_of_mmap(protection, flags, fd);
	if (kind == HW_MAPPING_ANONYMOUS || kind == HW_MAPPING_SHARED) {
		if (offset == HW_GATE_MAP_OFFSET)
			kind = HW_MAPPING_KINDS;
	} else if (executable) {
		if (caller->target->has_jit_rules)
			raise_generation(caller->target);
		thread->code.start = address;
		thread->code.end = address + size_bytes;
		thread->code.file_offset = offset;
		send_code(caller, thread, file_of(fd));
	}
	return (struct new_range){ address, size_bytes, kind };
}

/* The call gives the break that it was asked for, unless it failed or only asked where that is. */
static __always_inline struct new_range on_brk(const struct pt_regs *regs,
					       const struct caller *caller,
					       struct thread_scratch *thread, __u64 result,
					       bool saw_entry)
{
	__u64 before = whole_pages(thread->break_before), after = whole_pages(result);
	struct new_range range = { before, 0, HW_MAPPING_KINDS };

	/* With no earlier break, the call began before the attach. */
	if (result != SYSCALL_ARGUMENT(regs, 1) || !before)
		return range;
	if (!saw_entry)
		range.kind = HW_MAPPING_BREAK;
	else if (after > before)
		range = (struct new_range){ before, after - before, HW_MAPPING_BREAK };
	else if (after < before)
		send_unmap(caller, thread, after, before - after, 0);
	return range;
}

static __always_inline void on_mremap(const struct pt_regs *regs, const struct caller *caller,
				      struct thread_scratch *thread, __u64 address)
{
	if (is_in_allocator(caller, thread, stack_pointer(regs)))
		return;

	__u64 now = bpf_ktime_get_ns();
	start_walk_at(thread, regs);
	walk_stack(caller, thread, now);

	struct hw_remap_record *record =
		has_room(SHARE_FREES) ? bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0) : NULL;
	if (!record) {
		count(&losses(caller)->dropped_mappings);
		return;
	}
	record->block.header = header_for(caller, HW_REMAP, now);
	record->block.address = address;
	record->block.size_bytes = whole_pages(SYSCALL_ARGUMENT(regs, 3));
	record->block.stack_id = thread->stack.id;
	record->old_address = SYSCALL_ARGUMENT(regs, 1);
	record->old_size_bytes = whole_pages(SYSCALL_ARGUMENT(regs, 2));
	record->old_time_ns = thread->syscall_began_ns;
	bpf_ringbuf_submit(record, wake_if(HW_IDLE));
	send_stack(thread);
}

static __always_inline void on_success(const struct pt_regs *regs, const struct caller *caller,
				       struct thread_scratch *thread, __u64 result, bool saw_entry)
{
	struct new_range range = { .kind = HW_MAPPING_KINDS };
	__u64 number = syscall_number(regs), first = SYSCALL_ARGUMENT(regs, 1);

	if (number == NR_MMAP)
		range = on_mmap(regs, caller, thread, result);
	else if (number == NR_BRK)
		range = on_brk(regs, caller, thread, result, saw_entry);
	else if (number == NR_SHMAT)
		range = (struct new_range){ result, whole_pages(segment_bytes(first)),
					    HW_MAPPING_SYSTEM_V };
	else if (number == NR_MREMAP)
		on_mremap(regs, caller, thread, result);
	else
		send_unmap(caller, thread, first,
			   number == NR_SHMDT ? 0 : whole_pages(SYSCALL_ARGUMENT(regs, 2)), 0);
	send_range(regs, caller, thread, range);
}

static __always_inline void charge_call(__u32 slot, __u64 began_ns)
{
	__u64 took_ns = bpf_ktime_get_ns() - began_ns;
	struct hw_cost *cost = bpf_map_lookup_elem(&costs, &slot);

	if (cost) {
		cost->mapping_calls++;
		cost->mapping_ns += took_ns < LONGEST_RUN_NS ? took_ns : LONGEST_RUN_NS;
	}
}

static __always_inline int end_call(const struct pt_regs *regs, __u64 result, bool is_spare)
{
	struct caller caller;
	struct thread_scratch *thread = mapping_thread(regs, &caller);
	if (!thread)
		return 0;

	if (is_spare && thread->syscall_began_ns == CALL_ENDED) {
		thread->syscall_began_ns = 0;
		return 0;
	}

	/* Its entry was skipped, or came before the attach. So it may have unmapped code. */
	bool saw_entry = thread->syscall_began_ns > CALL_ENDED;
	__u64 now = bpf_ktime_get_ns();
	if (!saw_entry) {
		thread->syscall_began_ns = now;
		thread->code_pages_before = 1ULL << 62;
	}
	if (result < -(__u64)MAX_ERRNO)
		on_success(regs, &caller, thread, result, saw_entry);
	thread->syscall_began_ns = is_spare ? 0 : CALL_ENDED;
	note_remapping(caller.slot, now);
	charge_call(caller.slot, now);
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(const __u64 *args)
{
	const struct pt_regs *regs = (const struct pt_regs *)args[0];
	count_clone_call(regs);
	if (!is_among(regs, MEMORY_CALLS))
		return 0;
	if (is_among(regs, GUARDED_CALLS))
		guard_call(regs, args[1]);
	return end_call(regs, args[1], false);
}

/* See spares.h. The thread's own state tells whether the first program ran. */
SEC("tp_btf/sys_exit")
int on_syscall_exit_spare(const __u64 *args)
{
	const struct pt_regs *regs = (const struct pt_regs *)args[0];
	return is_among(regs, MEMORY_CALLS) ? end_call(regs, args[1], true) : 0;
}
