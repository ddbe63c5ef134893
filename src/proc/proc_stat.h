/* proc/proc_stat.h: a quick look at a process, which holds nothing open. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* A pid comes round again, but not with the same start. */
struct identity {
	uint32_t pid;
	uint64_t start_ticks;
};

static inline bool identity_is_same(struct identity a, struct identity b)
{
	return a.pid == b.pid && a.start_ticks == b.start_ticks;
}

bool identity_is_running(struct identity identity); /* or is a zombie */

struct proc_stat {
	struct identity identity;
	char comm[16];
	bool off_limits; /* a kernel thread, heapwatch, or a child that it tries its probes on */
};

/* Both are false if the process is gone. */
bool proc_stat_read(uint32_t pid, struct proc_stat *out);
bool proc_stat_anonymous_bytes(uint32_t pid, uint64_t *out); /* resident or swapped */

/* The same, and its resident shared memory. */
bool proc_stat_memory(uint32_t pid, uint64_t *anon_bytes, uint64_t *shared_bytes);
