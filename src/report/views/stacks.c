#include "report/views/stacks.h"

#include <math.h>

#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"
#include "snapshot/figures.h"

#define SUM_NUMBER 0 /* no stack's row has it */
#define MEMBER_INDENT "  "

struct groups {
	GArray *causes;
	GHashTable *by_stack; /* its index -> const struct cause *, if that has several rows */
};

static bool is_by_size(const struct listing *listing)
{
	return listing->request.options.sort == METRIC_LIVE ||
	       listing->request.options.sort == METRIC_GROWTH;
}

static bool has_row(const struct listing *listing, uint32_t index)
{
	const struct joined_row *joined = joined_row_of(listing->joined, index);

	return !joined || joined->first == index;
}

static const struct stack_stats *figures_at(const struct listing *listing, uint32_t index)
{
	const struct joined_row *joined = joined_row_of(listing->joined, index);

	return joined ? &joined->sum : process_stack(listing->process, index);
}

const struct stack_stats *stacks_figures_of(const struct listing *listing, const struct row *row)
{
	return figures_at(listing, row->index);
}

static struct row row_of(const struct listing *listing, const struct rank *rank)
{
	const struct stack_stats *stack = figures_at(listing, rank->index);
	bool is_growth = listing->request.options.sort == METRIC_GROWTH;
	bool idle = !rank->by[0] && !(is_growth && stack->usage.live_bytes);
	return (struct row){ .node = stack->node, .end = stack->end, .idle = idle };
}

/* Takes ownership of `ranks`. */
static GArray *put_causes_first(struct listing *listing, GArray *ranks)
{
	const struct process_snapshot *process = listing->process;
	struct groups *groups = NEW(struct groups, causes_find(process, listing->labeler),
				    g_hash_table_new(NULL, NULL));
	g_autofree bool *is_placed = g_new0(bool, process->stacks->len);
	GArray *ordered = ranks_new(ranks->len);

	listing->data = groups;
	FOR_EACH(const struct cause, cause, groups->causes) {
		if (cause->kind != CAUSE_BLOCKS || cause->is_freed)
			continue;
		const struct joined_row *first =
			joined_row_of(listing->joined, cause_row(cause, 0)->index);
		FOR_EACH(const struct cause_row, row, cause->rows) {
			if (!has_row(listing, row->index))
				continue;
			ranks_add_stack(ordered, row->index, listing->request.options.sort,
					figures_at(listing, row->index));
			is_placed[row->index] = true;
			if (cause->rows->len > (first ? first->count : 1))
				g_hash_table_insert(groups->by_stack, GUINT_TO_POINTER(row->index),
						    (void *)cause);
		}
	}
	FOR_EACH(const struct rank, rank, ranks) {
		if (!is_placed[rank->index])
			g_array_append_vals(ordered, rank, 1);
	}
	g_array_unref(ranks);
	return ordered;
}

static void drop_idle_rows(GArray *rows)
{
	guint kept = 0;

	FOR_EACH(const struct row, row, rows) {
		if (!row->idle)
			g_array_index(rows, struct row, kept++) = *row;
	}
	g_array_set_size(rows, kept);
}

static void build(struct listing *listing)
{
	GArray *ranks = listing_rank_joined(listing, listing->process->stacks,
					    listing->request.options.sort);
	bool is_of_state = is_by_size(listing) && !listing->process->is_difference;

	search_add_stack_rows(listing, is_of_state ? put_causes_first(listing, ranks) : ranks,
			      row_of);
	listing->total_count = listing->process->stacks->len;
	if (is_of_state && listing->request.hides_empty && !listing->request.search)
		drop_idle_rows(listing->rows);
}

static void release(void *data)
{
	struct groups *groups = data;

	g_hash_table_unref(groups->by_stack);
	g_array_unref(groups->causes);
	g_free(groups);
}

static const char *why_empty(const struct listing *listing)
{
	return listing->total_count ? "Every block that was seen has been freed. Sort by allocs or "
				      "peak to see their stacks."
				    : NULL;
}

const struct cause *stacks_group_of(const struct listing *listing, const struct row *row)
{
	const struct groups *groups = listing_is(listing, VIEW_STACKS) ? listing->data : NULL;

	return groups ? g_hash_table_lookup(groups->by_stack, GUINT_TO_POINTER(row->index)) : NULL;
}

struct row stacks_sum_row(const struct row *row)
{
	struct row sum = *row;

	sum.number = SUM_NUMBER;
	return sum;
}

static struct stack_stats sum_of(const struct process_snapshot *process, const struct cause *cause)
{
	struct stack_stats sum = { .trend = { VERDICT_GROWING, cause->bytes_per_hour } };
	double variance = 0;

	FOR_EACH(const struct cause_row, row, cause->rows) {
		const struct stack_stats *stack = process_stack(process, row->index);
		usage_add(&sum.usage, &stack->usage);
		variance += pow((double)or_zero(stack->live_bytes_error), 2);
	}
	sum.live_bytes_error = (int64_t)MIN(sqrt(variance), 0x1p62);
	return sum;
}

static void add_metric(struct cells *cells, const struct listing *listing,
		       const struct stack_stats *stack, enum metric metric)
{
	const struct process_snapshot *process = listing->process;
	struct units_text error =
		amount_share(stack->live_bytes_error, ABS(stack->usage.live_bytes));

	cells_add_metric(cells, listing, process, metric, metric_of_stack(metric, stack));
	if (metric == METRIC_LIVE && process_shows_errors(process))
		cells_add(cells, "ERROR", CELL_ESSENTIAL, 0, DIM "%s%s" PLAIN,
			  g_ascii_isdigit(*error.text) ? "+-" : "", error.text);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	bool is_sum = row->number == SUM_NUMBER;
	struct stack_stats figures =
		is_sum ? sum_of(listing->process, stacks_group_of(listing, row))
		       : *figures_at(listing, row->index);
	const struct stack_stats *stack = &figures;
	const struct usage *usage = &stack->usage;
	enum metric sort = listing->request.options.sort;

	cells_add(cells, "#", CELL_ESSENTIAL, 0, "%s",
		  is_sum ? "" : amount_format("%u", row->number).text);
	if (is_by_size(listing)) {
		add_metric(cells, listing, stack, METRIC_LIVE);
		cells_add(cells, "BLOCKS", 0, 7, "%s",
			  amount_count(listing->process, usage->live_blocks).text);
	} else if (sort == METRIC_ALLOCS || sort == METRIC_ALLOCATED) {
		add_metric(cells, listing, stack, METRIC_ALLOCS);
		add_metric(cells, listing, stack, METRIC_ALLOCATED);
	} else {
		add_metric(cells, listing, stack, sort);
		add_metric(cells, listing, stack,
			   metric_figure(sort)->unit == UNIT_COUNT ? METRIC_ALLOCS : METRIC_LIVE);
	}
	if (!listing->process->is_difference && !is_by_size(listing))
		cells_add(cells, "FREED", 0, 0, "%s",
			  amount_share(usage->frees, usage->allocs).text);
	cells_add(cells, "TREND",
		  CELL_LEFT | (sort == METRIC_GROWTH ? CELL_SORTED : CELL_ESSENTIAL), 0, "%s",
		  amount_trend(stack->trend).text);
}

static struct flow_text flow_of(const struct listing *listing, const struct row *row)
{
	return amount_flow(listing->process, figures_at(listing, row->index));
}

char *stacks_flow_left_out(const struct listing *listing, const struct row *row, const char *line)
{
	if (!listing_is(listing, VIEW_STACKS))
		return NULL;

	struct flow_text flow = flow_of(listing, row);
	return strstr(line, flow.text) ? NULL : g_strdup(flow.text);
}

static char *sum_title(const struct listing *listing, const struct cause *group, int width)
{
	g_autofree char *count =
		g_strdup_printf("  %s stacks:", units_count(group->rows->len).text);
	g_autofree char *name =
		frame_title(listing->labeler, group->label, MAX(width - styled_width(count), 1));

	return g_strconcat(name, count, NULL);
}

/* The flow goes in only if the name and line lose nothing to it. A script's line needs the room
 * for what it calls. */
static char *title_with_flow(const struct listing *listing, const struct row *row, int width)
{
	const struct label *label = label_of_stack(listing->labeler, row->node);
	struct flow_text flow = flow_of(listing, row);
	int room = width - styled_width(flow.text) - 2;

	if (!*flow.text || label->precedence ||
	    room < styled_width(label->name) + 2 + styled_width(label->source ?: label->module))
		return stack_title(listing, row, width);

	g_autofree char *name = stack_title(listing, row, room);
	return g_strconcat(name, "  ", flow.text, NULL);
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	const struct cause *group = stacks_group_of(listing, row);

	if (row->number == SUM_NUMBER)
		return sum_title(listing, group, width);

	const char *indent = group ? MEMBER_INDENT : "";
	g_autofree char *own = title_with_flow(listing, row, MAX(width - (int)strlen(indent), 1));
	return g_strconcat(indent, own, NULL);
}

const struct listing_view stacks_view = {
	.noun = "stacks",
	.heading = "WHERE",
	.has_stacks = true,
	.build = build,
	.cells = cells,
	.title = title,
	.release = release,
	.why_empty = why_empty,
};
