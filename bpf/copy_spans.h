/* copy_spans.h: which memory user space will need, to finish a walk. */
#pragma once
#include "state.h"

/* Enough for the deepest stacks seen in compilers. A longer one is learnt over several calls. */
#define MAX_COPIED_BYTES (512 << 10)
/* The usual size of a stack. Large frames are mostly untouched pages, which are not copied. */
#define MAX_SPANNED_BYTES (8 << 20)

static __always_inline void add_span(struct copy_progress *copy, __u64 bottom, __u64 top)
{
	struct copy_span *span = &copy->spans[copy->span_count++ % MAX_COPIED_SPANS];

	span->next = (bottom - HW_RED_ZONE_BYTES) & -HW_CHUNK_BYTES;
	/* With no top in reach, this is a stack that the program made itself. */
	span->top = top - bottom < MAX_SPANNED_BYTES ? top : bottom + MAX_COPIED_BYTES;
}

/* The runtime's m, or 0 in a thread that has not run Go code. */
static __always_inline __u64 find_go_thread(const struct hw_go *go, __u64 thread_top)
{
	__s32 distance = 0;
	bpf_probe_read_user(&distance, sizeof(distance), (const void *)(__u64)go->distance_at);
	return distance ? read_word(read_word(thread_top + distance) + HW_GO_THREAD) : 0;
}

/* The main thread's stack ends at start_stack, and another's at its thread control block.
 * Global, so that it is verified once. */
__noinline int choose_spans(struct copy_progress *copy, __u64 sp, __u32 slot)
{
	const struct hw_target *target = bpf_map_lookup_elem(&targets, &slot);
	if (!copy || !target)
		return 0;

	const struct hw_go *go = &target->go;
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 main_top = task->mm->start_stack;
	__u64 thread_top = thread_pointer(task);
	__u64 go_thread = go->distance_at ? find_go_thread(go, thread_top) : 0;
	__u64 goroutine = go_thread ? read_word(go_thread + go->goroutine_offset) : 0;

	/* A walk goes back and forth between the goroutine's stack and the thread's own. */
	copy->span_count = 0;
	if (goroutine) {
		__u64 bottom = read_word(goroutine + HW_GO_STACK_BOTTOM);
		__u64 top = read_word(goroutine + HW_GO_STACK_TOP);
		bool is_on_it = sp - bottom < top - bottom;

		add_span(copy, is_on_it ? sp : read_word(goroutine + HW_GO_SAVED_SP), top - 1);
		add_span(copy, goroutine, goroutine + HW_GO_STACK_TOP);
		if (is_on_it)
			sp = read_word(read_word(go_thread + HW_GO_OWN_STACK) + HW_GO_SAVED_SP);
	}

	if (sp - task->sas_ss_sp >= task->sas_ss_size) {
		add_span(copy, sp, main_top - sp < thread_top - sp ? main_top : thread_top);
		return 0;
	}
	/* On a signal stack, it is not yet known how deep the interrupted one was. */
	__u64 top = task->pid == task->tgid ? main_top : thread_top;
	add_span(copy, top - MAX_COPIED_BYTES / 2, top);
	add_span(copy, sp, task->sas_ss_sp + task->sas_ss_size - 1);
	return 0;
}
