#include "leaks/graph.h"

#define STACKS_WITH_HOLDERS 100

void graph_clear(struct graph *graph)
{
	g_free(graph->blocks);
	g_free(graph->first_edge);
	g_free(graph->edges);
	g_free(graph->roots);
	g_free(graph->doubt);
	g_clear_pointer(&graph->stacks, g_ptr_array_unref);
	g_clear_pointer(&graph->regions, g_array_unref);
	g_clear_pointer(&graph->shared_pages, g_array_unref);
	*graph = (struct graph){ 0 };
}

/* Breadth first, so that a block is held by its shortest chain. */
struct flood {
	const struct graph *graph;
	bool *seen;
	uint32_t *queue;
	uint32_t taken;
	uint32_t added;
	uint32_t *via; /* if not NULL, it and the graph's roots are passed along */
};

static struct flood flood_begin(const struct graph *graph)
{
	return (struct flood){ .graph = graph,
			       .seen = g_new0(bool, graph->count + 1),
			       .queue = g_new(uint32_t, graph->count + 1) };
}

static void flood_end(struct flood *flood)
{
	g_free(flood->seen);
	g_free(flood->queue);
	g_free(flood->via);
}

static bool flood_add(struct flood *flood, uint32_t block)
{
	if (flood->seen[block])
		return false;
	flood->seen[block] = true;
	flood->queue[flood->added++] = block;
	return true;
}

static void flood_spread(struct flood *flood)
{
	const struct graph *graph = flood->graph;

	while (flood->taken < flood->added) {
		uint32_t from = flood->queue[flood->taken++];
		for (uint32_t e = graph->first_edge[from]; e < graph->first_edge[from + 1]; e++) {
			uint32_t to = graph->edges[e];
			if (!flood_add(flood, to) || !flood->via)
				continue;
			uint32_t stack = graph->blocks[from].stack;
			graph->roots[to] = graph->roots[from];
			flood->via[to] =
				stack == graph->blocks[to].stack ? flood->via[from] : stack;
		}
	}
}

static void spread_from_roots(struct flood *flood)
{
	const struct graph *graph = flood->graph;

	for (enum root_kind kind = ROOT_GLOBAL; kind <= ROOT_KERNEL; kind++) {
		for (uint32_t i = 0; i < graph->count; i++) {
			if (root_kind(graph->roots[i]) == kind && flood_add(flood, i))
				flood->via[i] = NO_STACK;
		}
		flood_spread(flood);
	}
}

bool graph_has_lost(const struct graph *graph)
{
	struct flood flood = flood_begin(graph);

	for (uint32_t i = 0; i < graph->count; i++) {
		if (graph->roots[i] != NO_ROOT)
			flood_add(&flood, i);
	}
	flood_spread(&flood);
	flood_end(&flood);
	return flood.added < graph->count;
}

static struct stack_leaks *stack_at(GArray *stacks, uint32_t index)
{
	return &g_array_index(stacks, struct stack_leaks, index);
}

static int by_reachable_bytes(const void *left, const void *right, void *stacks)
{
	const struct holder_samples *a = left, *b = right;
	return COMPARE(stack_at(stacks, b->stack)->reachable_bytes,
		       stack_at(stacks, a->stack)->reachable_bytes);
}

static void choose_largest(struct reach *reach)
{
	for (uint32_t i = 0; i < reach->stacks->len; i++) {
		if (stack_at(reach->stacks, i)->reachable_bytes)
			g_array_append_val(reach->samples, (struct holder_samples){ .stack = i });
		if (reach->samples->len == 8 * STACKS_WITH_HOLDERS || i + 1 == reach->stacks->len) {
			g_array_sort_with_data(reach->samples, by_reachable_bytes, reach->stacks);
			g_array_set_size(reach->samples,
					 MIN(reach->samples->len, STACKS_WITH_HOLDERS));
		}
	}
}

static void sample_holders(struct reach *reach, const struct flood *flood)
{
	const struct graph *graph = flood->graph;
	g_autofree struct sampling_progress {
		struct holder_samples *samples;
		int64_t bytes;
		int64_t taken;
	} *of_stack = g_new0(struct sampling_progress, reach->stacks->len);

	choose_largest(reach);
	FOR_EACH(struct holder_samples, samples, reach->samples)
		of_stack[samples->stack].samples = samples;
	for (uint32_t i = 0; i < graph->count; i++) {
		const struct listed_block *block = &graph->blocks[i];
		struct sampling_progress *progress = &of_stack[block->stack];
		if (!flood->seen[i] || !progress->samples || block->born_ns > reach->born_by_ns)
			continue;

		int64_t all = stack_at(reach->stacks, block->stack)->reachable_bytes;
		progress->bytes += (int64_t)block->size_bytes;
		while (progress->bytes * 2 * HOLDER_SAMPLES >= all * (2 * progress->taken + 1))
			progress->samples->chains[progress->taken++] =
				(struct chain){ graph->roots[i], flood->via[i] };
	}
}

static int by_birth(const void *left, const void *right, void *context)
{
	const struct listed_block *blocks = context;
	const uint32_t *a = left, *b = right;
	return COMPARE(blocks[*a].born_ns, blocks[*b].born_ns);
}

static struct graph keep_lost(const struct graph *graph, const bool *reached)
{
	g_autoptr(GArray) order = ARRAY_OF(uint32_t);
	g_autofree uint32_t *renumbered = g_new(uint32_t, graph->count + 1);
	size_t edge_count = 0;

	for (uint32_t i = 0; i < graph->count; i++) {
		if (!reached[i]) {
			g_array_append_val(order, i);
			edge_count += graph->first_edge[i + 1] - graph->first_edge[i];
		}
	}
	g_array_sort_with_data(order, by_birth, graph->blocks);
	for (uint32_t i = 0; i < order->len; i++)
		renumbered[g_array_index(order, uint32_t, i)] = i;

	struct graph lost = { .blocks = g_new(struct listed_block, order->len + 1),
			      .count = order->len,
			      .first_edge = g_new0(uint32_t, order->len + 1),
			      .edges = g_new(uint32_t, edge_count + 1) };
	for (uint32_t i = 0, kept = 0; i < lost.count; i++) {
		uint32_t old = g_array_index(order, uint32_t, i);
		lost.blocks[i] = graph->blocks[old];
		for (uint32_t e = graph->first_edge[old]; e < graph->first_edge[old + 1]; e++) {
			if (!reached[graph->edges[e]])
				lost.edges[kept++] = renumbered[graph->edges[e]];
		}
		lost.first_edge[i + 1] = kept;
	}
	return lost;
}

/* The first pass, oldest first, picks each block that no earlier pick leads to. A pick may still
 * lead to earlier picks, so the second pass, newest first, drops those. */
static bool *find_direct(const struct graph *lost)
{
	bool *is_direct = g_new0(bool, lost->count + 1);
	struct flood forward = flood_begin(lost), back = flood_begin(lost);

	for (uint32_t i = 0; i < lost->count; i++) {
		is_direct[i] = flood_add(&forward, i);
		flood_spread(&forward);
	}
	for (uint32_t i = lost->count; i-- > 0;) {
		is_direct[i] = is_direct[i] && flood_add(&back, i);
		flood_spread(&back);
	}
	flood_end(&forward);
	flood_end(&back);
	return is_direct;
}

struct reach *reach_new(struct graph *graph, const GArray *stacks, uint64_t born_by_ns)
{
	struct reach *reach = NEW(struct reach, .stacks = ARRAY_OF(struct stack_leaks),
				  .samples = ARRAY_OF(struct holder_samples),
				  .doubt = g_strdup(graph->doubt), .born_by_ns = born_by_ns);
	FOR_EACH(const struct listed_stack, listed, stacks) {
		struct stack_leaks stack = { listed->node, listed->end,
					     .holder.via_node = NO_NODE };
		g_array_append_val(reach->stacks, stack);
	}

	struct flood flood = flood_begin(graph);
	flood.via = g_new(uint32_t, graph->count + 1);
	spread_from_roots(&flood);
	for (uint32_t i = 0; i < graph->count; i++) {
		const struct listed_block *block = &graph->blocks[i];
		if (flood.seen[i] && block->born_ns <= reach->born_by_ns) {
			struct stack_leaks *stack = stack_at(reach->stacks, block->stack);
			stack->reachable_blocks++;
			stack->reachable_bytes += (int64_t)block->size_bytes;
		}
	}
	sample_holders(reach, &flood);
	reach->lost = keep_lost(graph, flood.seen);
	flood_end(&flood);
	reach->is_direct = find_direct(&reach->lost);
	return reach;
}

void reach_free(struct reach *reach)
{
	if (!reach)
		return;
	g_array_unref(reach->stacks);
	g_array_unref(reach->samples);
	graph_clear(&reach->lost);
	g_free(reach->is_direct);
	g_free(reach->doubt);
	g_free(reach);
}

GArray *reach_tally(const struct reach *reach, const bool *suppressed)
{
	const struct graph *lost = &reach->lost;
	GArray *stacks = g_array_copy(reach->stacks);
	struct flood covered = flood_begin(lost);

	for (uint32_t i = 0; i < lost->count; i++) {
		if (suppressed[lost->blocks[i].stack])
			flood_add(&covered, i);
	}
	flood_spread(&covered);

	for (uint32_t i = 0; i < lost->count; i++) {
		struct stack_leaks *stack = stack_at(stacks, lost->blocks[i].stack);
		int64_t bytes = (int64_t)lost->blocks[i].size_bytes;
		if (lost->blocks[i].born_ns > reach->born_by_ns)
			continue;
		if (covered.seen[i]) {
			stack->suppressed_blocks++;
			stack->suppressed_bytes += bytes;
		} else if (reach->is_direct[i]) {
			stack->leaked.blocks++;
			stack->leaked.bytes += bytes;
		} else {
			stack->leaked.indirect_blocks++;
			stack->leaked.indirect_bytes += bytes;
		}
	}
	flood_end(&covered);
	return stacks;
}
