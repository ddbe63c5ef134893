/* profile/threads.h: each thread's figures. Of those that have exited the latest keep a row each,
 * and the rest share one with tid 0. */
#pragma once
#include "profile/account.h"

#define EXITED_THREAD_ROWS 1024

/* A resize whose result has not arrived. */
struct resize {
	uint64_t address; /* 0 if there is none */
	struct death death;
	bool tracked; /* then `block` has left the process's table, and still counts as live */
	bool freed;   /* by the allocator itself, so it cannot come back */
	struct block block;
};

struct profiled_thread {
	struct thread_stats stats;
	uint64_t last_address; /* of its latest allocation */
	uint64_t last_born_ns;
	uint64_t just_freed; /* the address, if its latest event was a free */
	uint64_t just_freed_ns;
	uint64_t vacated_address; /* of its latest free of an older block, or of one from early in
				     the run */
	uint64_t vacated_ns;
	uint32_t last_unknown_frees; /* since it did anything else */
	struct resize resize;
	GList link;
};

struct threads {
	GQueue running;
	GQueue exited; /* oldest first */
	struct profiled_thread others;
	struct allowance *allowance;
};

void threads_init(struct threads *threads, struct allowance *allowance);
void threads_destroy(struct threads *threads);
struct profiled_thread *threads_add(struct threads *threads, uint32_t tid);
/* Do not use the thread afterwards. */
void threads_retire(struct threads *threads, struct profiled_thread *thread);
void threads_report(const struct threads *threads, GArray *out);
