/* Which counter is the calling thread's. A stub looks only at the home of its thread pointer. */
#pragma once
#include "gate/inside/tables.h"

/* How far below an allocator's entry the calls that it makes itself can be. */
#define NESTING_BYTES (1 << GATE_STRETCH_SHIFT)

#define COUNTER_WINDOW 8  /* a thread's counter is within this many places of its home */
#define IDLE_DETOURS 1024 /* calls of one thread, during which another has made none */

/* In an owner: the thread pointer belongs to several threads, or the key is a stretch of stack. */
#define OWNER_IS_SHARED (1ULL << 63)
#define OWNER_IS_STACK (1ULL << 62)

static uint64_t thread_pointer(void)
{
	uint64_t pointer = 0;
	if (gate_header.thread_source == GATE_THREAD_IN_TLS)
		__asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
	else if (gate_header.thread_source == GATE_THREAD_IN_REGISTER)
		__asm__ volatile("rdfsbase %0" : "=r"(pointer));
	return pointer;
}

static volatile struct gate_counter *counter_near_home(uint64_t key, unsigned distance)
{
	uint32_t home = (uint32_t)key * GATE_THREAD_FACTOR >> (32 - GATE_COUNTER_BITS);
	return &tables()->counters[(home + distance) % (1 << GATE_COUNTER_BITS)];
}

static uint64_t owner_of(const volatile struct gate_counter *counter)
{
	return counter->owner & ~GATE_OWNER_IS_RECALLED;
}

/* Before the pace is read, so that a recall for a later one is not lost. */
static void heed_recall(volatile struct gate_counter *counter)
{
	volatile uint8_t *is_used =
		&tables()->used_groups[(counter - tables()->counters) / GATE_GROUP_COUNTERS];

	if (!*is_used)
		*is_used = true;
	if (counter->owner & GATE_OWNER_IS_RECALLED)
		__sync_fetch_and_and(&counter->owner, ~GATE_OWNER_IS_RECALLED);
}

static volatile uint64_t *mark_at(uint64_t sp)
{
	return &counter_near_home(sp >> GATE_STRETCH_SHIFT, 0)->outer_sp;
}

/* Gaps between samples have no memory, so what the last owner left of one serves the next. Nothing
 * tells of a thread's end, so when all are taken, one of them changes hands. */
static volatile struct gate_counter *claim_counter(uint64_t key)
{
	volatile struct gate_counter *counter = NULL;

	for (unsigned i = 0; i < COUNTER_WINDOW; i++) {
		counter = counter_near_home(key, i);
		if ((owner_of(counter) & ~OWNER_IS_SHARED) == key)
			return counter;
	}
	for (unsigned i = 0; i < COUNTER_WINDOW; i++) {
		counter = counter_near_home(key, i);
		if (!counter->owner && __sync_bool_compare_and_swap(&counter->owner, 0, key))
			return counter;
	}
	counter =
		counter_near_home(key, __sync_fetch_and_add(&tables()->turns, 1) % COUNTER_WINDOW);
	counter->owner = key;
	return counter;
}

/* 0 if the thread has no thread pointer of its own, and must go by its stack. */
static uint64_t this_thread(void)
{
	uint64_t thread = thread_pointer();
	return thread && !(claim_counter(thread)->owner & OWNER_IS_SHARED) ? thread : 0;
}

static volatile struct gate_counter *counter_of(uint64_t thread, uint64_t sp)
{
	return claim_counter(thread ?: OWNER_IS_STACK | sp / NESTING_BYTES);
}

/* Brings a thread back to the fast path once the owner of its home has ended or gone quiet. */
static void seek_home(uint64_t thread, volatile struct gate_counter *home)
{
	volatile struct gate_counter *own = claim_counter(thread);
	if (own == home || owner_of(own) != thread || ++own->detours % IDLE_DETOURS)
		return;

	bool is_idle = home->bytes_left == own->left_at_home;
	own->left_at_home = home->bytes_left;
	if (!is_idle)
		return;
	home->owner = thread;
	home->bytes_left = own->bytes_left;
	home->shift = own->shift;
	own->bytes_left = 0;
	own->owner = 0;
}

/* For the start of each call. Returns whether the thread's own counter has been `counted`. */
static bool settle_counter(bool counted)
{
	uint64_t thread = thread_pointer();
	volatile struct gate_counter *home = counter_near_home(thread, 0);

	/* To a stub, a counter with no owner looks like that of a thread with no pointer. */
	if (!thread) {
		if (!home->owner)
			__sync_bool_compare_and_swap(&home->owner, 0, OWNER_IS_SHARED);
		return false;
	}
	if (owner_of(home) != thread) {
		seek_home(thread, home);
		return false;
	}
	/* Another call has run it out and not yet drawn again, as after a clone with no new TLS. */
	if (!counted && (int64_t)home->bytes_left < 0)
		home->owner = thread | OWNER_IS_SHARED;
	return counted;
}
