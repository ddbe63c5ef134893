/* snapshot/leaks.h: what a search for pointers found, by stack. It is of the moment of that scan,
 * which may be earlier than its snapshot. Figures are never estimates: under sampling they count
 * only the sampled blocks. */
#pragma once
#include "snapshot/contents.h"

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
