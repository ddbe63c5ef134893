#include "snapshot/free_lists.h"

#include "snapshot/figures.h"

#define LARGEST_OBJECT_BYTES 208 /* a tuple of 20 */
#define LARGEST_LISTED_BYTES 1024
#define SLIGHT_SHARE 0.01 /* of the function's growth */

static uint32_t location_of(const struct process_snapshot *process, uint32_t node)
{
	return process_node(process, node)->location;
}

/* The innermost interpreted frame, or NO_NODE. */
static uint32_t script_node(const struct process_snapshot *process, uint32_t node)
{
	while (node != NO_NODE &&
	       !location_is_interpreted(process_location(process, location_of(process, node))))
		node = process_node(process, node)->caller;
	return node;
}

/* The same, but NO_NODE unless the trend is of growth. */
static uint32_t growing_line(const struct process_snapshot *process, uint32_t node,
			     struct trend trend)
{
	return trend_growth(trend) ? script_node(process, node) : NO_NODE;
}

bool free_lists_have_type(const char *name)
{
	/* In any supported version. */
	static const char *const names[] = { "dict",
					     "dict table",
					     "list",
					     "tuple",
					     "float",
					     "int",
					     "slice",
					     "range",
					     "range_iterator",
					     "list_iterator",
					     "tuple_iterator",
					     "method",
					     "builtin_function_or_method",
					     "frame",
					     "_contextvars.Context",
					     "Context",
					     "async_generator_asend",
					     "async_generator_wrapped_value",
					     "_asyncio.FutureIter",
					     NULL };
	return g_strv_contains(names, name);
}

static void withdraw(struct stack_stats *stack, enum doubt doubt)
{
	stack->trend = UNKNOWN_TREND;
	stack->doubt = doubt;
	stack->wait_ns = stack->blocks_in_per_hour = stack->blocks_out_per_hour = NOT_MEASURED;
}

static void withdraw_from_libraries(struct process_snapshot *process)
{
	g_autofree double *by_node = g_new0(double, process->nodes->len + 1);
	g_autofree double *by_location = g_new0(double, process->locations->len + 1);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		uint32_t node = growing_line(process, stack->node, stack->trend);
		if (node == NO_NODE)
			continue;
		by_node[node] += (double)stack->trend.bytes_per_hour;
		by_location[location_of(process, node)] += (double)stack->trend.bytes_per_hour;
	}
	FOR_EACH(struct stack_stats, stack, process->stacks) {
		uint32_t node = growing_line(process, stack->node, stack->trend);
		if (node == NO_NODE || stack->max_size_bytes > LARGEST_LISTED_BYTES ||
		    by_node[node] >= SLIGHT_SHARE * by_location[location_of(process, node)])
			continue;
		withdraw(stack, DOUBT_SHARED_KIND);
	}
}

static const char *module_at(const struct process_snapshot *process, uint32_t node)
{
	return process_location(process, location_of(process, node))->module->path;
}

/* Only the interpreter makes such objects. It is known by having started the Python code too. */
static bool may_be_listed(const struct process_snapshot *process, const struct stack_stats *stack)
{
	uint32_t line = script_node(process, stack->node);
	if (stack->is_fresh || stack->max_size_bytes > LARGEST_OBJECT_BYTES || line == NO_NODE ||
	    process_location(process, location_of(process, line))->symbols[0].language !=
		    LANGUAGE_PYTHON)
		return false;

	const char *first = module_at(process, stack->node);
	for (uint32_t node = line; node != NO_NODE; node = process_node(process, node)->caller) {
		if (g_str_equal(module_at(process, node), first))
			return true;
	}
	return stack->end != STACK_COMPLETE;
}

static bool passes_through(const struct process_snapshot *process, uint32_t node, const bool *lines)
{
	while (node != NO_NODE && !lines[location_of(process, node)])
		node = process_node(process, node)->caller;
	return node != NO_NODE;
}

static void withdraw_from_python(struct process_snapshot *process)
{
	g_autofree bool *sure_lines = g_new0(bool, process->locations->len + 1);
	g_autofree bool *doubted_lines = g_new0(bool, process->locations->len + 1);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		uint32_t line = growing_line(process, stack->node, stack->trend);
		if (line != NO_NODE && !may_be_listed(process, stack))
			sure_lines[location_of(process, line)] = true;
	}
	FOR_EACH(struct stack_stats, stack, process->stacks) {
		if (!trend_growth(stack->trend) || !may_be_listed(process, stack) ||
		    passes_through(process, stack->node, sure_lines))
			continue;
		withdraw(stack, DOUBT_FREE_LIST);
		doubted_lines[location_of(process, script_node(process, stack->node))] = true;
	}
	/* Such a line is also the first to touch the pages of those objects. */
	FOR_EACH(struct touch_stats, touch, process->touches) {
		uint32_t line = growing_line(process, touch->node, touch->trend);
		if (line != NO_NODE && doubted_lines[location_of(process, line)])
			touch->trend = UNKNOWN_TREND;
	}
}

void free_lists_withdraw_growth(struct process_snapshot *process)
{
	withdraw_from_libraries(process);
	withdraw_from_python(process);
}
