/* python_stacks.h: walks the current thread's Python frames. */
#pragma once
#include "python_known.h"
#include "thread_keys.h"

enum {
	PYTHON_OWNED_BY_GENERATOR = 1,
	PYTHON_FIRST_SHIM_OWNER = 3, /* such a frame runs no code, and lies on the native stack */
	PYTHON_CODE_UNIT_BYTES = 2,
	FRAMES_BELOW_BYTES = FRAME_WINDOW_BYTES - 128,
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_THREADS);
	__type(key, __u64);
	__type(value, struct python_scratch);
} python_threads SEC(".maps");

static __always_inline struct python_scratch *current_python(void)
{
	static const struct python_scratch blank;
	__u64 task = bpf_get_current_task();

	struct python_scratch *python = bpf_map_lookup_elem(&python_threads, &task);
	if (python)
		return python;
	bpf_map_update_elem(&python_threads, &task, &blank, BPF_NOEXIST);
	return bpf_map_lookup_elem(&python_threads, &task);
}

static __always_inline void forget_python_thread(void)
{
	__u64 task = bpf_get_current_task();
	bpf_map_delete_elem(&python_threads, &task);
}

/* Python keeps a thread's state under a pthread key, whether or not the thread has the GIL. The
 * key's number is private, but a state is known by naming its own thread. */
__noinline int try_python_state(struct python_scratch *python, __u32 place)
{
	if (!python)
		return 0;

	__u64 state = thread_key_value(python->thread_pointer, place);
	if (!state || read_word(state + python->layout.thread_id) != python->thread_pointer)
		return 0;
	python->state = state;
	python->place = place;
	return 1;
}

static long try_python_place(__u32 place, struct python_walker *walker)
{
	return try_python_state(walker->python, place) != 0;
}

struct interpreter_search {
	const struct thread_scratch *thread;
	const struct hw_python *interpreter;
	struct python_scratch *python;
};

/* Only a thread that is inside the interpreter is worth a search of all its keys. */
static long search_from_frame(__u32 depth, struct interpreter_search *search)
{
	const struct hw_stack_record *stack = &search->thread->stack;
	struct python_walker walker = { search->python };

	if (stack->state != HW_WALK_UNFINISHED &&
	    stack->frames[depth % HW_MAX_FRAMES] - search->interpreter->code_start >=
		    search->interpreter->code_bytes)
		return 0;
	bpf_loop(THREAD_KEY_PLACES, try_python_place, &walker, 0);
	return 1;
}

static __always_inline void add_python_entry(struct python_scratch *python, __u64 code,
					     __s32 offset_bytes, __u64 stack_address)
{
	python->stack.entries[python->stack.count % HW_MAX_PYTHON_ENTRIES] =
		(struct hw_python_entry){ code, offset_bytes, stack_address };
	python->stack.count++;
	python->hash = hw_chain(hw_chain(python->hash, code), (__u32)offset_bytes);
}

/* From 3.11 a frame usually lies just above its caller's, so one read serves several. */
static __always_inline const __u8 *read_python_frame(struct python_scratch *python)
{
	const struct hw_python_layout *layout = &python->layout;
	__u64 frame = python->frame;
	__u64 end = frame + (layout->frame_owner ?: layout->frame_position + 3) + 1;

	if (frame < python->window_start || end > python->window_end) {
		__u64 below = layout->frame_owner ? frame % LEAST_PAGE_BYTES : 0;
		python->window_start =
			frame - (below < FRAMES_BELOW_BYTES ? below : FRAMES_BELOW_BYTES);
		python->window_end = end;

		__u64 bytes = end - *(volatile __u64 *)&python->window_start;
		if (bytes > FRAME_WINDOW_BYTES ||
		    bpf_probe_read_user(python->window, bytes, (const void *)python->window_start))
			return NULL;
	}
	return python->window + ((frame - python->window_start) & (FRAME_WINDOW_BYTES - 8));
}

/* False if it has no code object. */
static __always_inline bool add_python_frame(struct python_scratch *python, const __u8 *frame)
{
	const struct hw_python_layout *layout = &python->layout;
	/* From 3.14 the low bits say how it is counted. */
	__u64 code = PYTHON_FIELD(__u64, frame, layout->frame_code) & ~3ULL;
	if (!know_python_code(python, code))
		return false;

	__u64 position = PYTHON_FIELD(__u64, frame, layout->frame_position);
	__s32 offset_bytes = (__s32)position * layout->index_bytes;
	if (!layout->index_bytes) {
		offset_bytes = position - code - layout->code_bytes;
		/* As in a traceback, a frame that is still being set up counts as its caller. */
		if (frame[layout->frame_owner] != PYTHON_OWNED_BY_GENERATOR &&
		    offset_bytes < PYTHON_CODE_UNIT_BYTES * (__s32)python->known.first_traceable)
			return true;
	}
	add_python_entry(python, python->known.code, offset_bytes, 0);
	return true;
}

/* Returns HW_WALK_ON, or how the walk has ended. */
__noinline int step_python(struct python_scratch *python)
{
	if (!python || !python->frame)
		return HW_WALK_COMPLETE;
	if (python->stack.count + 2 > HW_MAX_PYTHON_ENTRIES)
		return HW_WALK_CUT;

	const struct hw_python_layout *layout = &python->layout;
	const __u8 *frame = read_python_frame(python);
	if (!frame)
		return HW_WALK_BROKEN;

	if (layout->frame_owner && frame[layout->frame_owner] >= PYTHON_FIRST_SHIM_OWNER) {
		add_python_entry(python, 0, 0, python->frame);
	} else if (!add_python_frame(python, frame)) {
		return HW_WALK_BROKEN;
	} else if (layout->frame_is_entry && frame[layout->frame_is_entry]) {
		add_python_entry(python, 0, 0, python->cframe);
		python->cframe = read_word(python->cframe + layout->cframe_caller);
	}
	python->frame = PYTHON_FIELD(__u64, frame, layout->frame_caller);
	return HW_WALK_ON;
}

static long walk_python_frame(__u32 step __attribute__((unused)), struct python_walker *walker)
{
	int state = step_python(walker->python);
	if (state == HW_WALK_ON)
		return 0;
	walker->python->stack.state = state;
	return 1;
}

/* Follows a native walk. Returns a hash of the Python frames, or 0 if there are none. */
__noinline __u64 walk_python(const struct thread_scratch *thread, struct hw_python *interpreter)
{
	struct python_scratch *python = current_python();
	if (!thread || !interpreter || !python)
		return 0;

	python->layout = interpreter->layout;
	python->thread_pointer = thread_pointer(bpf_get_current_task_btf());
	python->walk = hw_mix(hw_mix(thread->stack.header.time_ns) + thread->stack.header.tid);
	python->state = 0;
	if (!interpreter->state_place || !try_python_state(python, interpreter->state_place - 1)) {
		struct interpreter_search search = { thread, interpreter, python };
		bpf_loop(thread->stack.depth ?: 1, search_from_frame, &search, 0);
	}
	if (!python->state)
		return 0;

	python->cframe = python->frame = read_word(python->state + python->layout.thread_frame);
	if (python->layout.has_cframe)
		python->frame = read_word(python->cframe + python->layout.cframe_frame);
	for (int which = 0; which < HW_PYTHON_TEXTS; which++)
		python->texts[which].object = 0;
	python->has_unsent_code = false;
	python->space = thread->space;
	python->hash = 0;
	python->window_end = 0;
	python->piece.header = python->stack.header = thread->stack.header;
	python->piece.header.kind = HW_PYTHON_TEXT;
	python->stack.header.kind = HW_PYTHON_STACK;
	python->stack.count = 0;
	python->stack.state = HW_WALK_CUT;

	struct python_walker walker = { python };
	bpf_loop(2 * HW_MAX_PYTHON_ENTRIES, walk_python_frame, &walker, 0);
	if (!python->stack.count && python->stack.state == HW_WALK_COMPLETE)
		return 0;
	if (python->stack.count && interpreter->state_place != python->place + 1)
		interpreter->state_place = python->place + 1;
	return hw_mix(python->hash + python->stack.state) | 1;
}

/* Sends what the latest walk found. Unless it returns true, the native frames must not follow. */
__noinline int send_python_frames(const struct thread_scratch *thread)
{
	__u64 task = bpf_get_current_task();
	struct python_scratch *python = bpf_map_lookup_elem(&python_threads, &task);
	if (!thread || !python || python->has_unsent_code)
		return 0;

	__u64 count = python->stack.count;
	if (count > HW_MAX_PYTHON_ENTRIES)
		return 0;
	python->stack.id = thread->stack.id;
	bpf_probe_read_kernel(python->stack.stack_pointers, sizeof(thread->stack_pointers),
			      thread->stack_pointers);
	return bpf_ringbuf_output(own_ring(), &python->stack,
				  offsetof(struct hw_python_stack_record, entries) +
					  count * sizeof(struct hw_python_entry),
				  BPF_RB_NO_WAKEUP) == 0;
}
