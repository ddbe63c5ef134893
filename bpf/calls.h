/* calls.h: turns probe hits into one record for each call that the program made. */
#pragma once
#include "registers.h"
#include "sampler.h"
#include "stacks.h"

/* While a return probe is pending, the kernel's trampoline stands in for the return address.
 * That proves the outer call has not ended, where a depth count would outlast a longjmp. */
static __always_inline bool is_inside(const struct call *outer, __u64 sp)
{
	if (sp > outer->return_slot)
		return false;

	__u64 return_address;
	bpf_probe_read_user(&return_address, sizeof(return_address),
			    (const void *)outer->return_slot);
	return return_address &&
	       return_address == bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}

static __always_inline bool is_in_allocator(const struct caller *caller __attribute__((unused)),
					    struct thread *thread, __u64 sp)
{
	return is_inside(&thread->call, sp);
}

static __always_inline __u64 return_slot(const struct pt_regs *regs, struct hw_site site)
{
	return regs->sp + (__u64)site.stack_words * 8;
}

static __always_inline __u64 requested_bytes(const struct pt_regs *regs, struct hw_site site)
{
	__u64 size = read_register(regs, site.size);
	if (site.count == HW_NO_REGISTER)
		return size;

	/* A product that overflows fails, and must not pass for the zero that frees a block. */
	__u64 factor = read_register(regs, site.count);
	return size * factor ?: size && factor;
}

static __noinline bool report_block(const struct caller *caller, struct thread *thread,
				    enum hw_record_kind kind, __u64 address, __u64 size_bytes)
{
	if (remember_block(caller, address) &&
	    send_block(caller, thread, kind, address, size_bytes))
		return true;
	forget_block(caller, address);
	count(&losses(caller)->dropped_allocs);
	return false;
}

static __always_inline void on_free(const struct caller *caller, __u64 address)
{
	if (address && forget_block(caller, address))
		send_free(caller, HW_FREE, address);
}

static __always_inline void on_new_exit(const struct pt_regs *regs, const struct caller *caller,
					struct thread *thread, struct hw_site site)
{
	struct call *call = &thread->new_call;
	__u64 slot = return_slot(regs, site);
	if (slot != call->return_slot || call->site.epoch != site.epoch)
		return;
	call->return_slot = 0;

	__u64 address = read_register(regs, site.pointer);
	if (!address || address == thread->inner_result || !is_wanted(thread, call->size_bytes))
		return;
	start_walk(thread, 0, slot + 8, thread->new_bp);
	thread->stack.regs.pc = read_stack(thread, slot) - 1;
	report_block(caller, thread, HW_ALLOC, address, call->size_bytes);
}

/* Returns whether the call's return has to be seen. */
static __always_inline bool on_entry(const struct pt_regs *regs, const struct caller *caller,
				     struct hw_site site)
{
	if (site.condition != HW_ALWAYS && !meets_condition(regs, site.condition))
		return false;

	__u64 pointer = site.pointer == HW_NO_REGISTER ? 0 : read_register(regs, site.pointer);
	if (site.call == HW_CALL_FREE) {
		on_free(caller, pointer);
		return false;
	}

	struct thread *thread = current_thread();
	if (!thread) {
		if (site.call == HW_CALL_RESIZE)
			on_free(caller, pointer);
		count(&losses(caller)->dropped_allocs);
		return false;
	}
	if (is_inside(&thread->call, regs->sp))
		return false;
	if (site.call == HW_CALL_NEW_EXIT) {
		on_new_exit(regs, caller, thread, site);
		return false;
	}

	struct call *call = site.call == HW_CALL_NEW ? &thread->new_call : &thread->call;
	*call = (struct call){
		.return_slot = return_slot(regs, site),
		.size_bytes = requested_bytes(regs, site),
		.pointer = pointer,
		.site = site,
	};
	if (site.call == HW_CALL_NEW) {
		thread->new_bp = regs->bp;
		thread->inner_result = 0;
		return false;
	}

	call->wanted = is_wanted(thread, call->size_bytes);
	if (site.call == HW_CALL_RESIZE || site.call == HW_CALL_RESIZE_IN_PLACE) {
		if (pointer && forget_block(caller, pointer))
			call->released = send_free(caller, HW_RELEASE, pointer);
		return true;
	}
	/* A call that may make others stays pending, or they would get a second chance of being
	 * sampled. So does one inside operator new, which needs to know its result. */
	if (call->wanted || !site.innermost || regs->sp <= thread->new_call.return_slot)
		return true;
	call->return_slot = 0;
	return false;
}

static __always_inline __u64 result_of(const struct call *call, __u64 returned)
{
	__u64 address = 0;

	switch (call->site.call) {
	case HW_CALL_ALLOC_INTO:
		if ((int)returned == 0)
			bpf_probe_read_user(&address, sizeof(address), (const void *)call->pointer);
		return address;
	case HW_CALL_RESIZE_IN_PLACE:
		return returned >= call->size_bytes ? call->pointer : 0;
	default:
		return returned;
	}
}

/* After a release, when there is no new block to report.
 * Without a record the old block counts as freed, which can only undercount. */
static __always_inline void end_resize(const struct caller *caller, __u64 old, bool failed)
{
	if (!failed)
		send_address(caller, HW_RESIZED_AWAY, old);
	else if (!remember_block(caller, old) || !send_address(caller, HW_RESIZE_FAILED, old))
		count(&losses(caller)->dropped_allocs);
}

static __always_inline void on_return(const struct pt_regs *regs, const struct caller *caller,
				      struct hw_site site)
{
	struct thread *thread = current_thread();
	if (!thread) {
		count(&losses(caller)->dropped_allocs);
		return;
	}
	/* Calls made inside the pending one return too, and after a tail call, twice at once. */
	struct call *call = &thread->call;
	if (regs->sp - 8 != call->return_slot || call->site.epoch != site.epoch)
		return;
	call->return_slot = 0;

	__u64 address = result_of(call, regs->ax);
	bool resizes = call->pointer && call->site.call != HW_CALL_ALLOC_INTO;
	thread->inner_result = address;

	if (address && call->wanted) {
		start_walk(thread, regs->ip, regs->sp, regs->bp);
		if (report_block(caller, thread, resizes ? HW_RESIZED : HW_ALLOC, address,
				 call->size_bytes))
			return;
	}
	if (call->released)
		end_resize(caller, call->pointer, !address && call->size_bytes);
}
