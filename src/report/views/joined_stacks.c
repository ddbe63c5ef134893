#include "report/views/joined_stacks.h"

#include "snapshot/figures.h"

struct joined_stacks {
	GHashTable *rows;	      /* title's node, end and verdict -> struct joined_row */
	GHashTable *by_key;	      /* of the stacks that are not first in their rows */
	struct joined_row **by_stack; /* NULL where no script's frame titles it */
};

static void add_stack(struct stack_stats *sum, const struct stack_stats *stack)
{
	int64_t in = figure_add(sum->blocks_in_per_hour, stack->blocks_in_per_hour);
	int64_t out = figure_add(sum->blocks_out_per_hour, stack->blocks_out_per_hour);

	usage_add(&sum->usage, &stack->usage);
	figures_add(stack_figures, sum, stack);
	sum->trend.bytes_per_hour =
		figure_add(sum->trend.bytes_per_hour, stack->trend.bytes_per_hour);
	sum->blocks_in_per_hour = in;
	sum->blocks_out_per_hour = out;
}

static bool is_weightier(const struct stack_stats *a, const struct stack_stats *b)
{
	return (COMPARE(trend_growth(a->trend), trend_growth(b->trend))
			?: COMPARE(a->usage.live_bytes, b->usage.live_bytes)
			?: COMPARE(a->usage.alloc_bytes, b->usage.alloc_bytes)) > 0;
}

static const struct stack_stats *stack_at(const GArray *stacks, uint32_t index)
{
	return &g_array_index(stacks, struct stack_stats, index);
}

static void join(struct joined_row *row, const GArray *stacks, uint32_t index)
{
	const struct stack_stats *stack = stack_at(stacks, index);

	add_stack(&row->sum, stack);
	row->count++;
	if (is_weightier(stack, stack_at(stacks, row->first))) {
		row->first = index;
		row->sum.node = stack->node;
	}
}

struct joined_stacks *joined_stacks_new(const GArray *stacks, struct labeler *labeler)
{
	struct joined_stacks *joined =
		NEW(struct joined_stacks, g_hash_table_new_full(NULL, NULL, NULL, g_free),
		    g_hash_table_new(NULL, NULL), g_new0(struct joined_row *, stacks->len));

	for (guint i = 0; i < stacks->len; i++) {
		const struct stack_stats *stack = stack_at(stacks, i);
		uint32_t title = labeler_script_node(labeler, stack->node);
		if (title == NO_NODE)
			continue;

		void *key = GSIZE_TO_POINTER((uint64_t)stack->trend.verdict << 48 |
					     stack_key(title, stack->end));
		struct joined_row *row = g_hash_table_lookup(joined->rows, key);
		if (row) {
			join(row, stacks, i);
		} else {
			row = NEW(struct joined_row, i, 1, *stack);
			g_hash_table_insert(joined->rows, key, row);
		}
		joined->by_stack[i] = row;
	}
	for (guint i = 0; i < stacks->len; i++) {
		const struct stack_stats *stack = stack_at(stacks, i);
		if (joined->by_stack[i] && joined->by_stack[i]->first != i)
			g_hash_table_insert(joined->by_key,
					    GSIZE_TO_POINTER(stack_key(stack->node, stack->end)),
					    joined->by_stack[i]);
	}
	return joined;
}

void joined_stacks_free(struct joined_stacks *joined)
{
	if (!joined)
		return;
	g_hash_table_unref(joined->rows);
	g_hash_table_unref(joined->by_key);
	g_free(joined->by_stack);
	g_free(joined);
}

const struct joined_row *joined_row_of(const struct joined_stacks *joined, uint32_t stack)
{
	const struct joined_row *row = joined ? joined->by_stack[stack] : NULL;

	return row && row->count > 1 ? row : NULL;
}

const struct joined_row *joined_row_by_key(const struct joined_stacks *joined, uint64_t key)
{
	return joined ? g_hash_table_lookup(joined->by_key, GSIZE_TO_POINTER(key)) : NULL;
}
