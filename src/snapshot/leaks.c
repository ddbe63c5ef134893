#include "snapshot/leaks.h"

#include "snapshot/figure_table.h"

struct leak_scan *leak_scan_new(void)
{
	struct leak_scan *scan = g_atomic_rc_box_new0(struct leak_scan);
	scan->stacks = g_array_new(FALSE, TRUE, sizeof(struct stack_leaks));
	scan->names = g_string_chunk_new(1024);
	return scan;
}

struct leak_scan *leak_scan_ref(struct leak_scan *scan)
{
	return g_atomic_rc_box_acquire(scan);
}

static void clear_scan(void *data)
{
	struct leak_scan *scan = data;
	g_array_unref(scan->stacks);
	g_string_chunk_free(scan->names);
}

void leak_scan_unref(struct leak_scan *scan)
{
	if (scan)
		g_atomic_rc_box_release_full(scan, clear_scan);
}

static int by_stack(const void *left, const void *right)
{
	const struct stack_leaks *a = left, *b = right;
	uint64_t a_key = stack_key(a->node, a->end), b_key = stack_key(b->node, b->end);
	return COMPARE(a_key, b_key);
}

void leak_scan_sort(struct leak_scan *scan)
{
	g_array_sort(scan->stacks, by_stack);
}

bool process_was_scanned(const struct process_snapshot *process)
{
	return process->leaks && process->leaks->processes;
}

const struct stack_leaks *process_stack_leaks(const struct process_snapshot *process,
					      const struct stack_stats *stack)
{
	static const struct stack_leaks none = { .node = NO_NODE, .holder.via_node = NO_NODE };
	struct stack_leaks wanted = { .node = stack->node, .end = stack->end };
	guint index;

	if (!process->leaks ||
	    !g_array_binary_search(process->leaks->stacks, &wanted, by_stack, &index))
		return &none;
	return &g_array_index(process->leaks->stacks, struct stack_leaks, index);
}

void stack_leaks_add(struct stack_leaks *sum, const struct stack_leaks *more)
{
	figures_add(leak_figures, sum, more);
}

struct stack_leaks process_leak_totals(const struct process_snapshot *process)
{
	struct stack_leaks sum = { .node = NO_NODE, .holder.via_node = NO_NODE };
	for (guint i = 0; process->leaks && i < process->stacks->len; i++)
		stack_leaks_add(&sum, process_stack_leaks(process, process_stack(process, i)));
	return sum;
}

int64_t process_leaked_bytes(const struct process_snapshot *process)
{
	struct stack_leaks totals = process_leak_totals(process);
	return leaked_bytes(&totals.leaked);
}

const char *root_kind_name(enum root_kind kind)
{
	static const char *const names[] = {
		[ROOT_NONE] = "none",		[ROOT_GLOBAL] = "global",
		[ROOT_THREAD] = "thread",	[ROOT_EPOLL] = "epoll",
		[ROOT_UNTRACKED] = "untracked", [ROOT_REGISTER] = "register",
		[ROOT_KERNEL] = "kernel",
	};
	return names[kind];
}

const char *scan_state_name(enum scan_state state)
{
	static const char *const names[] = {
		[SCAN_WHOLE] = "whole",
		[SCAN_SUBSET] = "subset",
		[SCAN_DEGRADED] = "degraded",
		[SCAN_FAILED] = "failed",
	};
	return names[state];
}
