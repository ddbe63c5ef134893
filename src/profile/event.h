/* profile/event.h: what happens in a target, and the sink that is told about it.
 *
 * Times are CLOCK_MONOTONIC. A thread's own events arrive in order, except for deferred frees.
 * Between threads, times need not follow the order of arrival. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "snapshot/snapshot.h"

/* A call site. Two frames are the same if module and offset are. */
struct frame {
	uint32_t module;  /* a number that whoever sends the events can name */
	uint64_t offset;  /* in the module's file; of the call, that is, the return address - 1 */
	uint64_t address; /* the same place in the process */
};

enum event_kind {
	EVENT_ALLOC, /* block; stamped when the call returned */
	EVENT_FREE,  /* block.address; stamped when the call began */

	/* A free that did not fit in the ring. It arrives after everything stamped before it, and
	 * perhaps after much that was stamped later. Of several at one address, only the last may
	 * arrive. It has no cpu. */
	EVENT_DEFERRED_FREE,

	/* A resize is a release when the call begins, and then one of three results from the same
	 * thread. The block is live until then, even if its address is already another's. A free of
	 * the released address in between is the allocator's own doing, and no second free, but the
	 * block does not come back after it. A lost result is among the dropped allocations, and
	 * its block counts as freed. If the release was deferred or the old block is not tracked, a
	 * result arrives alone. */
	EVENT_RELEASE,	     /* block.address */
	EVENT_RESIZED,	     /* block: the new one */
	EVENT_RESIZED_AWAY,  /* the old block is gone, and there is no new one to track */
	EVENT_RESIZE_FAILED, /* the old block stays as it was */

	/* Says what a stack id stands for: before its first use, after it, or more than once.
	 * Many ids may stand for the same frames. */
	EVENT_STACK,

	/* Mappings, in whole pages. An unmap is stamped when its call began but arrives when it
	 * ended, so it only takes away what was mapped before its time. One of no bytes is of the
	 * System V segment at its address. */
	EVENT_MAP,   /* mapping.address, size_bytes, stack_id and kind; replaces what it overlaps */
	EVENT_UNMAP, /* mapping.address and size_bytes; any range, tracked or not */
	EVENT_REMAP, /* mapping; nothing new is tracked unless the old range was, or is older */
	EVENT_OLDER_MAPPING, /* mapping.address, size_bytes and kind; it was there at the attach */
	EVENT_RESIDENT,	     /* resident; of a tracked range, if that still has these bounds */

	/* The first touch of a page, which ends any earlier one's claim to it. `block` has the
	 * page, and the bytes that it stands for as a sample: 0, with no stack, if it is none. */
	EVENT_TOUCH,
	EVENT_PAGES_CHECKED,  /* checks */
	EVENT_TOUCHES_MISSED, /* some, up to now */

	EVENT_THREAD, /* thread */
	EVENT_LOSS,   /* loss */
	EVENT_PAUSE,  /* paused_ns: heapwatch has held the process for so long, until now */
	EVENT_TICK,   /* memory; about ten a second while the process lives, and once at first */
	EVENT_END,    /* end: the process ended, or is no longer watched */
};

struct block_event {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t stack_id;
	uint8_t sample_shift; /* it was sampled at an interval of 2^this; 0 for the coverage's */
};

/* An id with this bit is used by exactly one event, which arrives before its EVENT_STACK. */
#define STACK_ID_ONE_OFF (1ULL << 63)

struct stack_event {
	uint64_t id;
	/* Rises when the process unloads code. Ids are not used again once the generation is well
	 * past theirs (allow eight), so they can then be forgotten. */
	uint32_t generation;
	enum stack_end end;
	bool in_allocator; /* mappings made from here are the allocator's, and do not count */
	uint32_t depth;
	const struct frame *frames; /* the allocator's caller first */
};

struct mapping_event {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t stack_id;
	uint64_t old_address;
	uint64_t old_size_bytes;
	uint64_t old_time_ns; /* when the remap began */
	enum mapping_kind kind;
};

struct resident_event {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t resident_bytes;
};

/* A file was mapped executable. No sink is told; an event log is. */
struct code_event {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	const char *path;
};

/* A question about a touched page, and its answer. Only anonymous pages exist here, resident or
 * swapped, and not the kernel's page of zeros. */
struct page_check {
	uint64_t address;
	uint64_t born_ns; /* tells one touch of it from the next */
	bool exists;
	bool is_huge;
	uint32_t
		pages_around; /* that exist in the place of its huge page, or where that would be */
};

struct thread_event {
	char name[16];
	bool exited; /* the tid may then come back as another thread */
	bool alone;  /* it exited, and the process goes on */
};

/* Counts are since the last such event. */
struct loss_event {
	uint64_t dropped_allocs;
	uint64_t dropped_frees;
	uint64_t dropped_mappings; /* maps and unmaps */
	/* If not 0, frees up to this time may have been missed: blocks from before it that are
	 * still live become uncertain, until their free is seen after all. */
	uint64_t uncertain_before_ns;
	uint64_t uncertain_address; /* if not 0, the free of the block there may have been missed */
	bool threads_full; /* the table of threads had no room, which a larger ring does not mend */
};

struct memory_event {
	uint64_t rss_bytes;
	uint64_t anon_bytes; /* resident or swapped */
	uint64_t shared_bytes;
	uint64_t unmapped_memfd_bytes;
	bool lacks_shared; /* those two were not recorded */
};

struct event {
	enum event_kind kind;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t time_ns;
	union {
		struct block_event block;
		struct stack_event stack;
		struct mapping_event mapping;
		struct resident_event resident;
		struct thread_event thread;
		GArray *checks; /* struct page_check */
		struct loss_event loss;
		struct memory_event memory;
		struct process_end end;
		uint64_t paused_ns;
	};
};

/* Whether `block` is the member of the union that it has. */
static inline bool event_is_of_block(enum event_kind kind)
{
	return kind == EVENT_ALLOC || kind == EVENT_FREE || kind == EVENT_DEFERRED_FREE ||
	       kind == EVENT_RELEASE || kind == EVENT_RESIZED || kind == EVENT_RESIZED_AWAY ||
	       kind == EVENT_RESIZE_FAILED;
}

static inline bool event_is_of_mapping(enum event_kind kind)
{
	return kind == EVENT_MAP || kind == EVENT_UNMAP || kind == EVENT_REMAP;
}

static inline bool event_is_of_touches(enum event_kind kind)
{
	return kind == EVENT_TOUCH || kind == EVENT_PAGES_CHECKED || kind == EVENT_TOUCHES_MISSED;
}

static inline bool event_allocates(enum event_kind kind)
{
	return kind == EVENT_ALLOC || kind == EVENT_RESIZED;
}

/* Whether the process goes on after its EVENT_END. */
static inline bool event_end_lives_on(const struct event *event)
{
	return event->end.reason == END_DETACHED || event->end.reason == END_BUDGET;
}

/* Embed one to receive events. One thread delivers, and must never be kept waiting.
 * What an event points to is only valid during the call. */
struct sink {
	void (*deliver)(struct sink *sink, const struct event *event);
};
