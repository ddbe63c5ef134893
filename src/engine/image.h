/* engine/image.h: one program in one process, from attach or exec to exec, exit or detach.
 * Each thread has its own part. A message may point to an image without holding a reference:
 * it lasts as long as the engine, or until engine/forget.h has seen every queue pass it. */
#pragma once
#include "proc/process.h"
#include "profile/profile.h"

/* One of a report's processes: one image or, when merging, all of them. */
struct entry {
	struct profile *profile; /* the drain's; NULL once `last` is taken */

	GPtrArray *images; /* the control thread's */
	bool discarded;	   /* the attach failed, so it is listed only to be forgotten */

	/* Of whoever takes snapshots. */
	struct frame_names *names; /* NULL until the first */
	GPtrArray *locations;
	struct process_snapshot *last;
	int64_t snapshot_bytes; /* what those have been charged at */
};

struct image {
	/* These never change. */
	uint32_t pid;
	uint32_t slot;
	uint32_t number; /* its hw_target's `image` */
	uint64_t salt;
	uint64_t start_ns;
	bool from_start;
	bool had_threads; /* more than one, at the attach */
	uint32_t member;  /* tells it from the others in a merged profile */
	struct entry *entry;
	struct event_log *log;	     /* or NULL */
	struct process *module_user; /* borrowed from the modules of a resident engine */
	struct image *previous;	     /* NULL once that is forgotten */
	struct exec {
		char comm[16];
		bool by_other_thread;
		bool reported; /* false if its record was lost */
	} exec;		       /* what began it, if it has a `previous` */

	/* The drain's. */
	struct sink *sink;
	struct heaps *heaps;
	struct footprint *footprint; /* NULL unless a leak scan could use it */
	bool ended;		     /* only stacks that were still being resolved come after */
	struct image *next;	     /* atomic, as the control thread reads it */

	/* Atomic. The exit of this thread is news to the control thread. */
	uint32_t anchor_tid;

	/* The resolver's, until it is told that the image has ended. */
	struct process *process;
	struct address_space *space;

	/* The control thread's: who the process is, how it ended, and warnings. */
	struct process_snapshot *facts;
	struct leak_outcome *leak_outcome; /* of the latest scan, or NULL */
	const struct module *allocator;	   /* the one expected to be in use */
	const struct module *libc;
	int64_t libc_lead; /* above 0, most calls went to `libc` all the same */
	double probe_ns;
	uint64_t cpu_ns;
	uint64_t cost_read_ns; /* when those two were last brought up to date, or 0 */
	int64_t charged_bytes; /* see engine/shared/memory_use.h */
	struct children {
		GArray *first_pids; /* uint32_t */
		uint64_t count;
		bool lacked_memory; /* for some of them */
	} unprofiled;
};
