#include "snapshot/free_lists.h"

#include "snapshot/figures.h"

#define LARGEST_LISTED_BYTES 1024
#define SLIGHT_SHARE 0.01 /* of the function's growth */

/* The innermost interpreted frame, or NO_NODE. */
static uint32_t script_node(const struct process_snapshot *process, uint32_t node)
{
	while (node != NO_NODE && !location_is_interpreted(process_location(
					  process, process_node(process, node)->location)))
		node = process_node(process, node)->caller;
	return node;
}

void free_lists_withdraw_growth(struct process_snapshot *process)
{
	g_autofree double *by_node = g_new0(double, process->nodes->len + 1);
	g_autofree double *by_location = g_new0(double, process->locations->len + 1);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		uint32_t node =
			trend_growth(stack->trend) ? script_node(process, stack->node) : NO_NODE;
		if (node == NO_NODE)
			continue;
		by_node[node] += (double)stack->trend.bytes_per_hour;
		by_location[process_node(process, node)->location] +=
			(double)stack->trend.bytes_per_hour;
	}
	FOR_EACH(struct stack_stats, stack, process->stacks) {
		uint32_t node =
			trend_growth(stack->trend) ? script_node(process, stack->node) : NO_NODE;
		if (node == NO_NODE || stack->max_size_bytes > LARGEST_LISTED_BYTES ||
		    by_node[node] >=
			    SLIGHT_SHARE * by_location[process_node(process, node)->location])
			continue;
		stack->trend = UNKNOWN_TREND;
		stack->doubt = DOUBT_SHARED_KIND;
		stack->wait_ns = stack->blocks_in_per_hour = stack->blocks_out_per_hour =
			NOT_MEASURED;
	}
}
