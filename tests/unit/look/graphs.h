/* Graphs of pointers for tests. */
#pragma once
#include "leaks/graph.h"

struct test_edge {
	uint32_t from;
	uint32_t to; /* perhaps with WEAK_EDGE */
};

static inline struct graph graph_of(uint32_t count, const struct test_edge *edges,
				    size_t edge_count)
{
	struct graph graph = { .count = count,
			       .first_edge = g_new0(uint32_t, count + 1),
			       .edges = g_new(uint32_t, edge_count + 1) };

	for (size_t i = 0; i < edge_count; i++)
		graph.first_edge[edges[i].from]++;
	for (uint32_t i = 1; i <= count; i++)
		graph.first_edge[i] += graph.first_edge[i - 1];
	for (size_t i = edge_count; i-- > 0;)
		graph.edges[--graph.first_edge[edges[i].from]] = edges[i].to;
	return graph;
}
