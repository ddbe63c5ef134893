/* gate.h: turns what the gate of --inject reports into records. It has done the sampling. */
#pragma once
#include "calls.h"
#include "heapwatch/gate.h"

/* Calls about heaps put other things in some of these; see heapwatch/gate.h. */
#define GATE_WHAT(regs) ARGUMENT(regs, 1)
#define GATE_BLOCK(regs) ARGUMENT(regs, 2)
#define GATE_SIZE(regs) ARGUMENT(regs, 3)
#define GATE_RETURN_SLOT(regs) ARGUMENT(regs, 4)
#define GATE_FRAME_POINTER(regs) ARGUMENT(regs, 5)
#define GATE_OLD_BLOCK(regs) ARGUMENT(regs, 6)

static __always_inline bool on_gate_block(const struct pt_regs *regs, const struct caller *caller,
					  struct thread_scratch *thread, struct hw_cost *cost)
{
	__u64 size_bytes = GATE_SIZE(regs);

	thread->sample_shift = (GATE_WHAT(regs) >> HW_GATE_PACE_SHIFT) % 32;
	/* About as many allocations as the sample stands for, and as many frees. */
	cost->gated_calls +=
		2 * (1 + hw_interval(sample_bytes, thread->sample_shift) / (size_bytes ?: 1));
	start_walk(thread, 0, GATE_RETURN_SLOT(regs) + 8, GATE_FRAME_POINTER(regs),
		   base_pointer(regs));
	thread->stack.regs.pc = read_stack(thread, GATE_RETURN_SLOT(regs)) - 1;
	return report_block(caller, thread,
			    (__u8)GATE_WHAT(regs) == HW_ALLOC ? HW_ALLOC : HW_RESIZED,
			    GATE_BLOCK(regs), size_bytes);
}

static __always_inline __u8 gate_detail(const struct pt_regs *regs)
{
	return GATE_WHAT(regs) >> HW_GATE_DETAIL_SHIFT;
}

static __always_inline void on_gate_heap(const struct pt_regs *regs, const struct caller *caller,
					 struct thread_scratch *thread, __u8 kind)
{
	enum hw_heap_call call = gate_detail(regs);

	if (kind == HW_GATE_IN_HEAP) {
		thread->heaps.gate_heap = GATE_BLOCK(regs);
		thread->heaps.gate_sp = GATE_RETURN_SLOT(regs);
	} else if (kind == HW_GATE_EVICTED) {
		forget_block(caller, GATE_BLOCK(regs));
		send_heap(caller, HW_HEAP_EVICTED, 0, GATE_BLOCK(regs));
	} else if (kind == HW_GATE_HEAP_RESULT) {
		on_heap_answer(caller, thread, call, GATE_BLOCK(regs), GATE_OLD_BLOCK(regs));
	} else if (call >= HW_HEAP_CALL_SET_DEFAULT) {
		on_heap_order(caller, thread, call, GATE_BLOCK(regs));
	} else {
		on_heap_query(caller, thread, call, GATE_BLOCK(regs), GATE_SIZE(regs),
			      GATE_OLD_BLOCK(regs));
	}
}

static __always_inline void on_gate(const struct pt_regs *regs, const struct caller *caller,
				    struct hw_cost *cost)
{
	__u8 kind = GATE_WHAT(regs);
	__u64 address = GATE_BLOCK(regs), old = GATE_OLD_BLOCK(regs);

	/* A thread can be on its way here since an earlier run, whose tables are gone. */
	if (GATE_WHAT(regs) >> 32 != caller->target->gate_session)
		return;

	struct thread_scratch *thread = kind == HW_FREE ? NULL : current_thread();
	if (!thread || kind == HW_GATE_DROPPED) {
		if (kind == HW_FREE || kind == HW_RELEASE)
			on_free(caller, address);
		else
			count(&losses(caller)->dropped_allocs);
		return;
	}

	if (kind >= HW_GATE_EVICTED) {
		on_gate_heap(regs, caller, thread, kind);
		return;
	}

	struct pending_call *call = &thread->call;
	if (kind == HW_RELEASE) {
		call->pointer = address;
		call->released =
			forget_block(caller, address) && send_free(caller, HW_RELEASE, address);
		return;
	}

	bool released = old && call->released && call->pointer == old;
	if (released)
		call->released = false;
	__u64 heap = thread->heaps.gate_sp == GATE_RETURN_SLOT(regs) ? thread->heaps.gate_heap : 0;
	thread->heaps.gate_sp = 0;
	if ((kind == HW_ALLOC || kind == HW_RESIZED) &&
	    announce_heap(caller, thread, gate_detail(regs), heap, address,
			  address == old && !released) &&
	    on_gate_block(regs, caller, thread, cost))
		return;
	if (released)
		end_resize(caller, old, kind == HW_RESIZE_FAILED);
}
