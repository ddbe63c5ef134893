/* profile/heaps.h: which of a process's blocks are in which heap, so that the end of a heap can
 * become a free for each. It stands before the sinks, which know nothing of heaps.
 * Not thread-safe: only the drain calls it. */
#pragma once
#include "heapwatch/heaps.h"
#include "profile/block_list.h"

struct heap_event {
	enum hw_heap_change change;
	uint32_t tid;
	uint32_t cpu;
	uint64_t time_ns;
	uint64_t heap;
	uint64_t other;
};

struct heaps;

/* `emit` gets the frees, and losses for the blocks that may have gone. They must not come back
 * through heaps_see. The allowance must outlive the result. */
struct heaps *heaps_new(const struct coverage *coverage, struct allowance *allowance,
			void (*emit)(void *context, struct event *event), void *context);
void heaps_free(struct heaps *heaps); /* accepts NULL */
DEFINE_AUTO(struct heaps, heaps_free)

void heaps_change(struct heaps *heaps, const struct heap_event *event);
/* Call it with each of the process's events, before the sinks get it. */
void heaps_see(struct heaps *heaps, const struct event *event);

/* Takes out of a finished list the blocks that a call under way may be freeing. */
void heaps_leave_out_emptying(struct heaps *heaps, struct block_list *list);
