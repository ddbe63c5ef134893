/* calls.h: turns probe hits into one record for each call that the program made. */
#pragma once
#include "heaps.h"
#include "pending.h"
#include "sampler.h"
#include "stacks.h"

static __always_inline bool is_in_allocator(const struct caller *caller,
					    struct thread_scratch *thread, __u64 sp)
{
	const struct pending_call *call =
		call_at(find_outer(key_owner(caller), sp, thread->latest_call, &thread->callers));
	return call && !call->left;
}

static __always_inline __u64 return_slot(const struct pt_regs *regs, struct hw_site site)
{
	return stack_pointer(regs) + hw_site_words(site) * 8;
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

/* Inlined, because calls may nest only eight deep. */
static __always_inline bool report_block(const struct caller *caller, struct thread_scratch *thread,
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

/* After a release, when there is no new block to report. */
static __always_inline void end_resize(const struct caller *caller, __u64 old, bool failed)
{
	if ((failed && !remember_block(caller, old)) ||
	    !send_address(caller, failed ? HW_RESIZE_FAILED : HW_RESIZED_AWAY, old))
		count(&losses(caller)->dropped_allocs);
}

/* For a call that ended with no exit seen. A call that an exception left gave no block. It counts
 * as dropped if it had released a block, or had jumped to code with no probes; except in libc,
 * where such a jump is an old glibc's hook, which comes back to the same entry. */
static __always_inline void abandon(const struct caller *caller, const struct pending_call *call)
{
	if (call->released ||
	    (call->left && !call->site.libc && call->site.call != HW_CALL_HEAP_QUERY))
		count(&losses(caller)->dropped_allocs);
}

/* Whether a call that begins is part of the pending one around it. If that one has left for code
 * whose exits have no probes, this one counts in its place, and `released` is what it released. */
static __always_inline bool is_nested(const struct caller *caller, struct thread_scratch *thread,
				      const struct pending_call *call, __u64 *released)
{
	__u32 index = find_outer(key_owner(caller), call->return_slot, thread->latest_call,
				 &thread->callers);
	struct pending_call *outer = call_at(index);
	if (!outer)
		return false;

	/* A tail call, whose exit will end the outer one; or the same call made again. */
	if (outer->return_slot == call->return_slot) {
		if (outer->entry == call->entry)
			return false;
		outer->left = call->left;
		return true;
	}
	if (!outer->left)
		return true;
	*released = outer->released ? outer->pointer : 0;
	close_call(index);
	return false;
}

static __always_inline __u32 find_outer_new(const struct caller *caller,
					    struct thread_scratch *thread,
					    const struct pending_call *call)
{
	__u32 index = find_outer(key_owner(caller) | KEY_NEW, call->return_slot, thread->latest_new,
				 &thread->callers);
	const struct pending_call *outer = call_at(index);
	if (!outer)
		return NO_CALL;

	bool shares_slot = outer->return_slot == call->return_slot;
	if (shares_slot && outer->entry == call->entry)
		return NO_CALL;
	if (!shares_slot && !outer->left)
		return index;
	close_call(index);
	return NO_CALL;
}

/* NULL if there is no room for it. */
static __always_inline struct pending_call *
enter(const struct caller *caller, struct thread_scratch *thread, const struct pending_call *call)
{
	bool is_new = call->site.call == HW_CALL_NEW || call->site.call == HW_CALL_HEAP_QUERY;
	__u64 key = call_key(key_owner(caller) | (is_new ? KEY_NEW : 0), call->return_slot);
	struct pending_call *entered = call_at(find_call(key));

	if (entered)
		abandon(caller, entered);
	else
		entered = call_at(open_call(key, caller->slot));
	if (!entered)
		return NULL;

	*entered = *call;
	entered->callers = hash_callers(call->return_slot, &thread->callers);
	entered->return_address = thread->callers.words[0];
	entered->blocked_signals = hash_blocked_signals();
	if (is_new)
		thread->latest_new = call->return_slot;
	else
		thread->latest_call = call->return_slot;
	return entered;
}

static __always_inline void on_entry(const struct pt_regs *regs, const struct caller *caller,
				     struct thread_scratch *thread, struct hw_site site)
{
	bool resizes = site.call == HW_CALL_RESIZE || site.call == HW_CALL_RESIZE_IN_PLACE;
	bool has_pointer =
		resizes || site.call == HW_CALL_ALLOC_INTO || site.call == HW_CALL_HEAP_QUERY;
	bool names_heap =
		site.call != HW_CALL_HEAP_QUERY && site.heap && site.heap <= HW_NO_REGISTER;
	__u64 released = 0;
	struct pending_call *call = &thread->call;
	*call = (struct pending_call){
		.return_slot = return_slot(regs, site),
		.size_bytes = requested_bytes(regs, site),
		.pointer = has_pointer ? read_register(regs, site.pointer) : 0,
		.bp = frame_pointer(regs),
		.base_pointer = base_pointer(regs),
		.heap = names_heap ? read_register(regs, site.heap - 1) : 0,
		.site = site,
		.entry = instruction_pointer(regs),
		.left = site.leaves && meets_condition(regs, site.condition),
	};
	if (site.call == HW_CALL_COPY_STRING) {
		call->pointer = read_register(regs, site.size);
		call->size_bytes =
			site.count == HW_NO_REGISTER ? ~0ULL : read_register(regs, site.count);
	}
	if (is_nested(caller, thread, call, &released))
		return;
	if (site.call == HW_CALL_HEAP_QUERY &&
	    !on_heap_query(caller, thread, site.heap, call->pointer, read_register(regs, site.size),
			   read_register(regs, site.count)))
		return;
	call->outer_new = find_outer_new(caller, thread, call);

	__u64 old = resizes ? call->pointer : 0;
	if (released && released != old)
		end_resize(caller, released, false);

	struct pending_call *entered = enter(caller, thread, call);
	if (!entered) {
		on_free(caller, old);
		count(&losses(caller)->dropped_allocs);
	} else if (old) {
		entered->released = old == released || (forget_block(caller, old) &&
							send_free(caller, HW_RELEASE, old));
	}
}

static __always_inline __u64 read_result(const struct caller *caller, __u64 address)
{
	__u64 word;
	if (bpf_probe_read_user(&word, sizeof(word), (const void *)address))
		count(&losses(caller)->dropped_allocs);
	return word;
}

/* The block that the call gives, or 0. */
static __always_inline __u64 result_of(const struct pt_regs *regs, const struct caller *caller,
				       struct hw_site exit, const struct pending_call *call)
{
	bool stores = exit.form == HW_RESULT_STORE ||
		      (exit.form == HW_RESULT_EITHER && meets_condition(regs, exit.condition));
	bool gives_zero =
		exit.pointer == HW_NO_REGISTER || (stores && exit.form == HW_RESULT_EITHER);
	__u64 returned = gives_zero ? 0 : read_register(regs, exit.pointer);

	if (exit.form == HW_RESULT_SUM || exit.form == HW_RESULT_LOAD)
		returned += (__u64)exit.size * 8;
	if (exit.form == HW_RESULT_LOAD)
		returned = read_result(caller, returned);

	switch (call->site.call) {
	case HW_CALL_ALLOC_INTO:
		if ((int)returned)
			return 0;
		if (stores && read_register(regs, exit.count) == call->pointer)
			return exit.size == HW_NO_REGISTER ? 0 : read_register(regs, exit.size);
		return read_result(caller, call->pointer);
	case HW_CALL_RESIZE_IN_PLACE:
		return returned >= call->size_bytes ? call->pointer : 0;
	default:
		return returned;
	}
}

static __always_inline __u32 find_at_slot(const struct caller *caller, __u64 slot)
{
	__u64 key = call_key(key_owner(caller), slot);
	__u32 index = find_call(key);
	const struct pending_call *call = call_at(index);
	if (call && call->return_slot == slot)
		return index;

	index = find_call(key | KEY_NEW);
	call = call_at(index);
	return call && call->return_slot == slot ? index : NO_CALL;
}

static __always_inline void on_leave(const struct pt_regs *regs, const struct caller *caller,
				     struct hw_site site)
{
	struct pending_call *call = call_at(find_at_slot(caller, return_slot(regs, site)));
	if (call)
		call->left = true;
}

static __always_inline void tell_outer_new(const struct pending_call *call, __u64 address)
{
	struct pending_call *outer = call_at(call->outer_new);
	if (outer && outer->site.call == HW_CALL_NEW && outer->site.slot == call->site.slot &&
	    outer->return_slot - call->return_slot <= (__u64)HW_NEAR_BYTES << outer->site.form)
		outer->pointer = address;
}

static __always_inline void on_exit(const struct pt_regs *regs, const struct caller *caller,
				    struct thread_scratch *thread, struct hw_site site)
{
	__u64 slot = return_slot(regs, site);
	__u32 index = find_at_slot(caller, slot);
	const struct pending_call *pending = call_at(index);
	if (!pending)
		return;

	struct pending_call *call = &thread->call;
	*call = *pending;
	close_call(index);
	if (thread->latest_call == slot)
		thread->latest_call = 0;
	if (thread->latest_new == slot)
		thread->latest_new = 0;

	start_walk(thread, 0, slot + 8, call->bp, call->base_pointer);
	__u64 return_address =
		return_address_in(slot, sample_bytes ? read_word(slot) : read_stack(thread, slot))
			?: call->return_address;
	thread->stack.regs.pc = return_address - 1;
	/* Functions share their ends, so this may be another's return, where a call was left. */
	if (call->return_address && return_address != call->return_address) {
		abandon(caller, call);
		return;
	}

	__u64 address = result_of(regs, caller, site, call);
	if (call->site.call == HW_CALL_HEAP_QUERY) {
		on_heap_answer(caller, thread, call->site.heap, call->pointer, address);
		return;
	}
	if (address && call->site.call == HW_CALL_COPY_STRING)
		call->size_bytes = string_bytes(thread, call->pointer, call->size_bytes);
	tell_outer_new(call, address);
	if (call->site.call == HW_CALL_NEW && address == call->pointer)
		return;

	bool resizes = call->pointer && (call->site.call == HW_CALL_RESIZE ||
					 call->site.call == HW_CALL_RESIZE_IN_PLACE);
	enum hw_heaps heaps =
		call->site.heap ? HW_HEAPS_BY_POINTER + call->site.arenas : HW_HEAPS_NONE;
	if (address && is_wanted(caller, thread, call->size_bytes) &&
	    announce_heap(caller, thread, heaps, call->heap, address,
			  resizes && address == call->pointer && !call->released) &&
	    report_block(caller, thread, resizes ? HW_RESIZED : HW_ALLOC, address,
			 call->size_bytes))
		return;
	if (call->released)
		end_resize(caller, call->pointer, !address && call->size_bytes);
}

static __always_inline void on_site(const struct pt_regs *regs, const struct caller *caller,
				    struct hw_site site)
{
	bool is_met = site.condition == HW_ALWAYS || meets_condition(regs, site.condition);
	bool is_exit = site.call == HW_CALL_EXIT;

	if (site.call == HW_CALL_FREE) {
		if (is_met)
			on_free(caller, read_register(regs, site.pointer));
		return;
	}
	if (site.call == HW_CALL_LEAVE) {
		if (is_met)
			on_leave(regs, caller, site);
		return;
	}
	if (is_exit && !is_met && site.form != HW_RESULT_EITHER)
		return;

	struct thread_scratch *thread = current_thread();
	if (!thread) {
		if (site.call == HW_CALL_RESIZE)
			on_free(caller, read_register(regs, site.pointer));
		count(&losses(caller)->dropped_allocs);
		return;
	}
	if (site.call == HW_CALL_HEAP_ORDER) {
		on_heap_order(caller, thread, site.heap, read_register(regs, site.pointer));
		return;
	}
	if (!is_exit) {
		on_entry(regs, caller, thread, site);
		if (!is_met || !hw_site_is_whole(site))
			return;
		site.form = HW_RESULT_SUM;
		site.size = 0;
	}
	on_exit(regs, caller, thread, site);
}
