/* snapshot/leaks.h: what a search for pointers found, by stack. It is of the moment of that scan,
 * which may be earlier than its snapshot. Figures are never estimates: under sampling they count
 * only the sampled blocks. */
#pragma once
#include "snapshot/snapshot.h"

/* Nothing points to a direct leak, and only leaked blocks point to an indirect one. Of a cycle
 * that nothing else leads to, the oldest block is direct. */
struct leaked {
	int64_t blocks;
	int64_t bytes;
	int64_t indirect_blocks;
	int64_t indirect_bytes;
};

/* Where a chain of pointers starts. If several lead to a block, the earliest kind is named. */
enum root_kind {
	ROOT_NONE,
	ROOT_GLOBAL,
	ROOT_THREAD, /* its stack or thread-local storage */
	ROOT_EPOLL,
	ROOT_UNTRACKED, /* a direct mapping, or a block that is not tracked */
	ROOT_REGISTER,
	ROOT_KERNEL, /* other than for epoll */
};

/* What holds most of a stack's reachable bytes. */
struct leak_holder {
	enum root_kind root; /* ROOT_NONE unless the stack is among the largest */
	uint32_t tid;	     /* for a thread or register, else 0 */
	const char *global;  /* demangled, or NULL */
	const char *module;  /* of a global, else NULL */
	uint32_t via_node;   /* the nearest other stack on the chain, or NO_NODE */
	enum stack_end via_end;
};

struct stack_leaks {
	uint32_t node;
	enum stack_end end;
	struct leaked leaked;
	int64_t suppressed_blocks;
	int64_t suppressed_bytes;
	int64_t reachable_blocks;
	int64_t reachable_bytes;
	struct leak_holder holder;
};

/* A merged entry has the last that applies to any of its processes. Warnings give the reasons. */
enum scan_state {
	SCAN_WHOLE,
	SCAN_SUBSET,   /* of the blocks that the user chose, by sampling or by size */
	SCAN_DEGRADED, /* some blocks could not be judged */
	SCAN_FAILED,   /* a process was not scanned */
};

struct leak_scan {
	enum scan_state state;
	uint32_t processes; /* that were scanned; with none, there are no figures */
	uint64_t time_ns;   /* since the start of the run */
	uint64_t held_ns;   /* the longest that a process was stopped */
	int64_t read_bytes;
	GArray *stacks;	     /* struct stack_leaks, in the order of leak_scan_sort */
	GStringChunk *names; /* of the holders */
};

struct leak_scan *leak_scan_new(void);
struct leak_scan *leak_scan_ref(struct leak_scan *scan);
void leak_scan_unref(struct leak_scan *scan); /* accepts NULL */
void leak_scan_sort(struct leak_scan *scan);  /* once all its stacks are there */

/* Whether it has figures. */
bool process_was_scanned(const struct process_snapshot *process);

/* All zero for a stack that had no live blocks then. */
const struct stack_leaks *process_stack_leaks(const struct process_snapshot *process,
					      const struct stack_stats *stack);

/* The sum over the process's stacks, so under a filter only of those that are kept. */
struct stack_leaks process_leak_totals(const struct process_snapshot *process);

int64_t process_leaked_bytes(const struct process_snapshot *process); /* of those totals */

void stack_leaks_add(struct stack_leaks *sum, const struct stack_leaks *more);

static inline int64_t leaked_bytes(const struct leaked *leaked)
{
	return leaked->bytes + leaked->indirect_bytes;
}

static inline int64_t leaked_blocks(const struct leaked *leaked)
{
	return leaked->blocks + leaked->indirect_blocks;
}

/* As they are spelled in JSON. */
const char *root_kind_name(enum root_kind kind);
const char *scan_state_name(enum scan_state state);
