#include "leaks/graph.h"

void graph_clear(struct graph *graph)
{
	g_free(graph->first_edge);
	g_free(graph->edges);
	g_free(graph->doubt);
	g_clear_pointer(&graph->roots, g_array_unref);
	g_clear_pointer(&graph->stacks, g_ptr_array_unref);
	g_clear_pointer(&graph->regions, g_array_unref);
	g_clear_pointer(&graph->shared_pages, g_array_unref);
	*graph = (struct graph){ 0 };
}

struct flood flood_begin(const struct graph *graph)
{
	return (struct flood){ .graph = graph,
			       .seen = g_new0(bool, graph->count + 1),
			       .queue = g_new(uint32_t, graph->count + 1) };
}

void flood_end(struct flood *flood)
{
	g_free(flood->seen);
	g_free(flood->queue);
}

void flood_spread(struct flood *flood)
{
	const struct graph *graph = flood->graph;

	while (flood->taken < flood->added) {
		uint32_t from = flood->queue[flood->taken++];
		for (uint32_t e = graph->first_edge[from]; e < graph->first_edge[from + 1]; e++)
			flood_add(flood, edge_block(graph->edges[e]));
	}
}
