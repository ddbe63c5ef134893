/* heaps.h: which heap a block comes from, and the calls that make, choose and empty heaps. */
#pragma once
#include "ring.h"

#define MAX_ARENA_DIGITS 4
#define MAX_STRING_STEPS (1 << 23)

/* Eight bytes of a name, as they lie in memory. */
#define WORD(a, b, c, d, e, f, g, h)                                                               \
	((__u64)(a) | (__u64)(b) << 8 | (__u64)(c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 |   \
	 (__u64)(f) << 40 | (__u64)(g) << 48 | (__u64)(h) << 56)

enum control {
	CONTROL_OTHER,
	CONTROL_UNREAD, /* its name was in a page that the target had not touched yet */
	CONTROL_CREATE,
	CONTROL_BIND,
	CONTROL_EMPTY,
};

static __noinline bool send_heap(const struct caller *caller, enum hw_heap_change change,
				 __u64 heap, __u64 other)
{
	struct hw_heap_record *record =
		has_room(change == HW_HEAP_HOLDS ? SHARE_ALLOCS : SHARE_FREES)
			? bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0)
			: NULL;
	if (record) {
		record->header = header_for(caller, HW_HEAP, bpf_ktime_get_ns());
		record->change = change;
		record->heap = heap;
		record->other = other;
		bpf_ringbuf_submit(record, wake_if(HW_IDLE));
		return true;
	}
	if (change != HW_HEAP_HOLDS) {
		losses(caller)->last_dropped_free_ns = bpf_ktime_get_ns();
		count(&losses(caller)->dropped_frees);
	}
	return false;
}

/* A thread's state outlasts an exec, and a run that let its process go. */
static __always_inline __u64 *default_heap(const struct caller *caller,
					   struct thread_scratch *thread)
{
	__u64 program = caller->target->salt + caller->target->image;
	if (thread->heaps.program != program) {
		thread->heaps.program = program;
		thread->heaps.by_default = 0;
	}
	return &thread->heaps.by_default;
}

/* `argument` is 0 if the function takes no heap. */
static __always_inline __u64 heap_of_call(const struct caller *caller,
					  struct thread_scratch *thread, enum hw_heaps heaps,
					  __u64 argument)
{
	bool has_arenas = heaps == HW_HEAPS_BY_FLAGS;
	__u64 named = has_arenas ? (__u32)argument >> HW_ARENA_SHIFT : argument;
	if (named)
		return named;

	__u64 heap = *default_heap(caller, thread);
	return has_arenas == (heap < HW_ARENA_LIMIT) ? heap : 0;
}

/* Call it just before a block is reported. False if the block must be dropped. */
static __always_inline bool announce_heap(const struct caller *caller,
					  struct thread_scratch *thread, enum hw_heaps heaps,
					  __u64 argument, __u64 address, bool stays_untracked)
{
	if (heaps == HW_HEAPS_NONE)
		return true;

	__u64 heap = stays_untracked ? HW_ANY_HEAP : heap_of_call(caller, thread, heaps, argument);
	if (!heap || send_heap(caller, HW_HEAP_HOLDS, heap, address))
		return true;
	count(&losses(caller)->dropped_allocs);
	return false;
}

static __always_inline void on_heap_order(const struct caller *caller,
					  struct thread_scratch *thread, enum hw_heap_call call,
					  __u64 heap)
{
	__u64 *by_default = default_heap(caller, thread);

	if (call == HW_HEAP_CALL_UNKNOWN_FREE) {
		send_heap(caller, HW_HEAP_UNKNOWN_FREE, 0, 0);
	} else if (heap <= HW_ARENA_LIMIT) {
		return;
	} else if (call == HW_HEAP_CALL_SET_DEFAULT) {
		*by_default = heap;
	} else {
		if (*by_default == heap)
			*by_default = 0;
		send_heap(caller,
			  call == HW_HEAP_CALL_DESTROY ? HW_HEAP_DESTROYED : HW_HEAP_DELETED, heap,
			  0);
	}
}

static __always_inline bool read_name(struct heap_state *state, __u64 address)
{
	state->words[0] = state->words[1] = 0;
	return bpf_probe_read_user_str(state->words, 16, (const void *)address) > 0;
}

/* thread.arena, arenas.create, arena.N.reset and arena.N.destroy. */
static __always_inline enum control decode_name(struct heap_state *state)
{
	const __u64 *words = state->words;

	if (!read_name(state, state->name))
		return CONTROL_UNREAD;
	if (words[0] == WORD('t', 'h', 'r', 'e', 'a', 'd', '.', 'a') &&
	    words[1] == WORD('r', 'e', 'n', 'a', 0, 0, 0, 0))
		return CONTROL_BIND;
	if (words[0] == WORD('a', 'r', 'e', 'n', 'a', 's', '.', 'c') &&
	    words[1] == WORD('r', 'e', 'a', 't', 'e', 0, 0, 0))
		return CONTROL_CREATE;
	if (words[0] << 16 != WORD(0, 0, 'a', 'r', 'e', 'n', 'a', '.'))
		return CONTROL_OTHER;

	__u64 text = words[0] >> 48 | words[1] << 16, at = sizeof("arena.") - 1, index = 0;
	for (int i = 0; i < MAX_ARENA_DIGITS && (__u8)(text - '0') < 10; i++, at++, text >>= 8)
		index = index * 10 + (__u8)(text - '0');
	state->arena = index;
	if ((__u8)text != '.' || !read_name(state, state->name + at + 1))
		return CONTROL_OTHER;
	return words[0] == WORD('r', 'e', 's', 'e', 't', 0, 0, 0) ||
			       words[0] == WORD('d', 'e', 's', 't', 'r', 'o', 'y', 0)
		       ? CONTROL_EMPTY
		       : CONTROL_OTHER;
}

/* The numbers differ between releases. In each from 4.5 to 5.3.1, a call with another release's
 * numbers fails. */
static __always_inline enum control decode_mib(struct heap_state *state, __u64 length)
{
	const __u64 *mib = state->words;

	if (length != 2 && length != 3)
		return CONTROL_OTHER;
	if (length == 2 ? bpf_probe_read_user(state->words, 16, (const void *)state->name)
			: bpf_probe_read_user(state->words, 24, (const void *)state->name))
		return CONTROL_UNREAD;
	if (length == 2)
		return mib[0] - 2 <= 2 && !mib[1] ? CONTROL_BIND : CONTROL_OTHER;

	state->arena = mib[1];
	bool in_version_5 = mib[0] - 7 <= 1 && mib[2] - 3 <= 1;
	return in_version_5 || (mib[0] == 6 && mib[2] == 2) ? CONTROL_EMPTY : CONTROL_OTHER;
}

/* Global, so that it is verified once. */
__noinline int decode_control(struct heap_state *state, int has_name)
{
	if (!state)
		return CONTROL_OTHER;
	return has_name ? decode_name(state) : decode_mib(state, state->second);
}

/* Acts as if the call will succeed. */
static __noinline void begin_control(const struct caller *caller, struct thread_scratch *thread,
				     enum hw_heap_call call)
{
	struct heap_state *state = &thread->heaps;
	enum control control = decode_control(state, call == HW_HEAP_CALL_MALLCTL);
	state->control = control;

	if (control == CONTROL_EMPTY && state->arena + 1 < HW_ARENA_LIMIT && !state->new_value) {
		send_heap(caller, HW_HEAP_EMPTYING, state->arena + 1, 0);
	} else if (control == CONTROL_BIND &&
		   !bpf_probe_read_user(state->words, sizeof(__u32),
					(const void *)state->new_value)) {
		__u64 *by_default = default_heap(caller, thread);
		state->arena = *by_default;
		*by_default = ((__u32)state->words[0] + 1) % HW_ARENA_LIMIT;
	} else if (control == CONTROL_EMPTY || control == CONTROL_BIND) {
		state->control = CONTROL_OTHER;
	}
}

/* For mallctl, `second` is where the old value goes, and for mallctlbymib the length of the name.
 * Returns whether the result matters. */
static __always_inline bool on_heap_query(const struct caller *caller,
					  struct thread_scratch *thread, enum hw_heap_call call,
					  __u64 first, __u64 second, __u64 new_value)
{
	struct heap_state *state = &thread->heaps;
	if (call != HW_HEAP_CALL_MALLCTL && call != HW_HEAP_CALL_MALLCTL_BY_MIB)
		return true;

	state->name = first;
	state->second = second;
	state->new_value = new_value;
	begin_control(caller, thread, call);
	return state->control != CONTROL_OTHER;
}

static __always_inline void on_heap_answer(const struct caller *caller,
					   struct thread_scratch *thread, enum hw_heap_call call,
					   __u64 first, __u64 result)
{
	struct heap_state *state = &thread->heaps;
	bool failed = (int)result;

	if (call == HW_HEAP_CALL_NEW || call == HW_HEAP_CALL_THEAP) {
		if (result > HW_ARENA_LIMIT)
			send_heap(caller, call == HW_HEAP_CALL_NEW ? HW_HEAP_MADE : HW_HEAP_ALIAS,
				  call == HW_HEAP_CALL_NEW ? result : first, result);
		return;
	}

	if (state->control == CONTROL_UNREAD && !failed)
		begin_control(caller, thread, call);
	if (state->control == CONTROL_EMPTY)
		send_heap(caller, failed ? HW_HEAP_KEPT : HW_HEAP_EMPTIED, state->arena + 1, 0);
	else if (state->control == CONTROL_BIND && failed)
		state->by_default = state->arena;
	else if (state->control == CONTROL_CREATE && !failed &&
		 !bpf_probe_read_user(state->words, sizeof(__u32), (const void *)state->second))
		send_heap(caller, HW_HEAP_MADE, ((__u32)state->words[0] + 1) % HW_ARENA_LIMIT, 0);
	state->control = CONTROL_OTHER;
}

static long measure_piece(__u32 step __attribute__((unused)), struct heap_state **context)
{
	struct heap_state *state = *context;
	long bytes = bpf_probe_read_user_str(state->words, sizeof(state->words),
					     (const void *)state->string_end);
	if (bytes <= 0)
		return 1;
	state->string_end += bytes - 1;
	return bytes < (long)sizeof(state->words) || state->string_end >= state->string_limit;
}

/* The size of a string's copy. At the call's entry the string's pages may not be present yet, and
 * at its exit the copy may still be empty. So this measures the string, at the exit. */
static __always_inline __u64 string_bytes(struct thread_scratch *thread, __u64 string, __u64 most)
{
	struct heap_state *state = &thread->heaps;

	state->string_end = string;
	state->string_limit = string + most < string ? ~0ULL : string + most;
	bpf_loop(MAX_STRING_STEPS, measure_piece, &state, 0);

	__u64 length = thread->heaps.string_end - string;
	return (length < most ? length : most) + 1;
}
