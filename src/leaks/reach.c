#include "leaks/reach.h"

#define STACKS_WITH_HOLDERS 100
#define NO_ROOT UINT32_MAX

/* The shortest chain to each block, from the best kind of root. */
struct chains {
	struct flood flood;
	const struct nodes *nodes;
	uint64_t born_by_ns;
	uint32_t
		*root; /* an index in the graph's roots; NO_ROOT if it starts at a disputed block */
	uint32_t *via; /* the nearest tracked block on it that has another stack, or NO_BLOCK */
};

static uint32_t stack_of(const struct nodes *nodes, uint32_t block)
{
	const struct listed_block *tracked = block == NO_BLOCK ? NULL : nodes_tracked(nodes, block);
	return tracked ? tracked->stack : NO_STACK;
}

static void extend_chains(struct chains *chains)
{
	struct flood *flood = &chains->flood;
	const struct graph *graph = flood->graph;

	while (flood->taken < flood->added) {
		uint32_t from = flood->queue[flood->taken++];
		uint32_t via = nodes_tracked(chains->nodes, from) ? from : chains->via[from];

		for (uint32_t e = graph->first_edge[from]; e < graph->first_edge[from + 1]; e++) {
			uint32_t to = edge_block(graph->edges[e]);
			if (!flood_add(flood, to))
				continue;
			bool is_alike = via != NO_BLOCK &&
					stack_of(chains->nodes, via) == stack_of(chains->nodes, to);
			chains->root[to] = chains->root[from];
			chains->via[to] = is_alike ? chains->via[via] : via;
		}
	}
}

static uint64_t root_of(const struct chains *chains, uint32_t block)
{
	const GArray *roots = chains->flood.graph->roots;
	return chains->root[block] == NO_ROOT
		       ? root_make(ROOT_UNTRACKED, 0)
		       : g_array_index(roots, struct root_pointer, chains->root[block]).root;
}

static void start_chains(struct chains *chains, enum root_kind kind)
{
	const GArray *roots = chains->flood.graph->roots;

	for (guint i = 0; i < roots->len; i++) {
		struct root_pointer pointer = g_array_index(roots, struct root_pointer, i);
		if (root_kind(pointer.root) == kind &&
		    (flood_add(&chains->flood, pointer.block) ||
		     pointer.root < root_of(chains, pointer.block))) {
			chains->root[pointer.block] = i;
			chains->via[pointer.block] = NO_BLOCK;
		}
	}
}

/* A disputed block with no pointer was probably freed, so what it leads to is not judged either. */
static uint64_t leave_out_disputed(struct chains *chains)
{
	uint32_t reached = chains->flood.added;

	FOR_EACH(const uint32_t, block, chains->nodes->disputed) {
		if (flood_add(&chains->flood, *block)) {
			chains->root[*block] = NO_ROOT;
			chains->via[*block] = NO_BLOCK;
		}
	}
	extend_chains(chains);
	return chains->flood.added - reached;
}

/* NULL unless the block counts in its stack's reachable figures. */
static const struct listed_block *if_reachable(const struct chains *chains, uint32_t block)
{
	const struct listed_block *tracked = nodes_tracked(chains->nodes, block);
	bool counts = tracked && chains->flood.seen[block] && chains->root[block] != NO_ROOT &&
		      tracked->born_ns <= chains->born_by_ns;
	return counts ? tracked : NULL;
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

static void sample_holders(struct reach *reach, const struct chains *chains)
{
	g_autofree struct sampling_progress {
		struct holder_samples *samples;
		int64_t bytes;
		int64_t taken;
	} *of_stack = g_new0(struct sampling_progress, reach->stacks->len);

	choose_largest(reach);
	FOR_EACH(struct holder_samples, samples, reach->samples)
		of_stack[samples->stack].samples = samples;
	for (uint32_t i = 0; i < chains->flood.graph->count; i++) {
		const struct listed_block *block = if_reachable(chains, i);
		if (!block || !of_stack[block->stack].samples)
			continue;

		struct sampling_progress *progress = &of_stack[block->stack];
		int64_t all = stack_at(reach->stacks, block->stack)->reachable_bytes;
		progress->bytes += (int64_t)block->size_bytes;
		while (progress->bytes * 2 * HOLDER_SAMPLES >= all * (2 * progress->taken + 1))
			progress->samples->chains[progress->taken++] =
				(struct chain){ root_of(chains, i),
						stack_of(chains->nodes, chains->via[i]) };
	}
}

/* Fills in the figures and holders. Returns a flag for each block that is not lost. */
static bool *find_reachable(struct reach *reach, const struct graph *graph,
			    const struct nodes *nodes, uint64_t born_by_ns)
{
	g_autofree uint32_t *root = g_new(uint32_t, graph->count + 1);
	g_autofree uint32_t *via = g_new(uint32_t, graph->count + 1);
	struct chains chains = { flood_begin(graph), nodes, born_by_ns, root, via };

	for (enum root_kind kind = ROOT_GLOBAL; kind <= ROOT_KERNEL; kind++) {
		start_chains(&chains, kind);
		extend_chains(&chains);
	}
	reach->left_out = leave_out_disputed(&chains);
	for (uint32_t i = 0; i < graph->count; i++) {
		const struct listed_block *block = if_reachable(&chains, i);
		if (block) {
			struct stack_leaks *stack = stack_at(reach->stacks, block->stack);
			stack->reachable_blocks++;
			stack->reachable_bytes += (int64_t)block->size_bytes;
		}
	}
	sample_holders(reach, &chains);

	bool *is_reached = MOVE(chains.flood.seen);
	flood_end(&chains.flood);
	return is_reached;
}

static int by_birth(const void *left, const void *right, void *nodes)
{
	const uint32_t *a = left, *b = right;
	return COMPARE(nodes_tracked(nodes, *a)->born_ns, nodes_tracked(nodes, *b)->born_ns);
}

static struct flood flood_of_lost(const struct graph *graph, const bool *is_reached)
{
	struct flood flood = flood_begin(graph);
	memcpy(flood.seen, is_reached, graph->count);
	return flood;
}

/* The first pass, oldest first, picks each block that no earlier pick leads to. A pick may still
 * lead to earlier picks, so the second pass, newest first, drops those. The untracked blocks that
 * no tracked one leads to go before all others, and those that one does lead to are never picked.
 */
static void find_direct(struct reach *reach, const struct graph *graph, const bool *is_reached,
			const struct flood *kept)
{
	struct lost_block *lost = (void *)reach->lost->data;
	struct flood flood = flood_of_lost(graph, is_reached);

	for (uint32_t i = 0; i < graph->count; i++) {
		if (!kept->seen[i])
			flood_add(&flood, i);
	}
	flood_spread(&flood);
	for (guint i = 0; i < reach->lost->len; i++) {
		lost[i].is_direct = flood_add(&flood, kept->queue[i]);
		flood_spread(&flood);
	}
	flood_end(&flood);

	flood = flood_of_lost(graph, is_reached);
	for (guint i = reach->lost->len; i-- > 0;) {
		lost[i].is_direct = lost[i].is_direct && flood_add(&flood, kept->queue[i]);
		flood_spread(&flood);
	}
	flood_end(&flood);
}

/* Of the blocks that the flood has added, in that order. */
static struct graph copy_graph(const struct flood *kept, const bool *is_reached)
{
	const struct graph *graph = kept->graph;
	g_autofree uint32_t *renumbered = g_new(uint32_t, graph->count + 1);
	size_t edge_count = 0;

	for (uint32_t i = 0; i < kept->added; i++) {
		uint32_t old = kept->queue[i];
		renumbered[old] = i;
		edge_count += graph->first_edge[old + 1] - graph->first_edge[old];
	}
	struct graph copy = { .count = kept->added,
			      .first_edge = g_new0(uint32_t, kept->added + 1),
			      .edges = g_new(uint32_t, edge_count + 1) };
	for (uint32_t i = 0, copied = 0; i < copy.count; i++) {
		uint32_t old = kept->queue[i];
		for (uint32_t e = graph->first_edge[old]; e < graph->first_edge[old + 1]; e++) {
			if (!is_reached[edge_block(graph->edges[e])])
				copy.edges[copied++] = renumbered[edge_block(graph->edges[e])];
		}
		copy.first_edge[i + 1] = copied;
	}
	return copy;
}

static void keep_lost(struct reach *reach, const struct graph *graph, const struct nodes *nodes,
		      const bool *is_reached, uint64_t born_by_ns)
{
	struct flood kept = flood_of_lost(graph, is_reached);

	for (uint32_t i = 0; i < graph->count; i++) {
		if (nodes_tracked(nodes, i))
			flood_add(&kept, i);
	}
	qsort_r(kept.queue, kept.added, sizeof(*kept.queue), by_birth, (void *)nodes);
	for (uint32_t i = 0; i < kept.added; i++) {
		const struct listed_block *block = nodes_tracked(nodes, kept.queue[i]);
		struct lost_block lost = { block->size_bytes, block->stack,
					   .is_counted = block->born_ns <= born_by_ns };
		g_array_append_val(reach->lost, lost);
	}
	flood_spread(&kept);
	if (kept.added)
		find_direct(reach, graph, is_reached, &kept);
	reach->lost_graph = copy_graph(&kept, is_reached);
	flood_end(&kept);
}

struct reach *reach_new(const struct graph *graph, const struct nodes *nodes, uint64_t born_by_ns)
{
	struct reach *reach =
		NEW(struct reach, .stacks = ARRAY_OF(struct stack_leaks),
		    .samples = ARRAY_OF(struct holder_samples), .lost = ARRAY_OF(struct lost_block),
		    .doubt = g_strdup(graph->doubt));
	FOR_EACH(const struct listed_stack, listed, nodes->list->stacks) {
		struct stack_leaks stack = { listed->node, listed->end,
					     .holder.via_node = NO_NODE };
		g_array_append_val(reach->stacks, stack);
	}

	g_autofree bool *is_reached = find_reachable(reach, graph, nodes, born_by_ns);
	keep_lost(reach, graph, nodes, is_reached, born_by_ns);
	return reach;
}

void reach_free(struct reach *reach)
{
	if (!reach)
		return;
	g_array_unref(reach->stacks);
	g_array_unref(reach->samples);
	g_array_unref(reach->lost);
	graph_clear(&reach->lost_graph);
	g_free(reach->doubt);
	g_free(reach);
}

GArray *reach_tally(const struct reach *reach, const bool *suppressed)
{
	const struct lost_block *lost = (const void *)reach->lost->data;
	GArray *stacks = g_array_copy(reach->stacks);
	struct flood covered = flood_begin(&reach->lost_graph);

	for (guint i = 0; i < reach->lost->len; i++) {
		if (suppressed[lost[i].stack])
			flood_add(&covered, i);
	}
	flood_spread(&covered);

	for (guint i = 0; i < reach->lost->len; i++) {
		struct stack_leaks *stack = stack_at(stacks, lost[i].stack);
		int64_t bytes = (int64_t)lost[i].size_bytes;
		if (!lost[i].is_counted)
			continue;
		if (covered.seen[i]) {
			stack->suppressed_blocks++;
			stack->suppressed_bytes += bytes;
		} else if (lost[i].is_direct) {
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
