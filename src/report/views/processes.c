#include "base/text.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"

struct process_overview {
	struct labeler *labeler;
	int64_t growth_bytes_per_hour;
	const struct label *top; /* what grows fastest, or else has most of the metric; or NULL */
};

static void clear_overview(void *data)
{
	labeler_free(((struct process_overview *)data)->labeler);
}

static struct process_overview overview_new(const struct listing *listing, size_t index)
{
	const struct process_snapshot *process = snapshot_process(listing->snapshot, index);
	struct labeler *labeler = labeler_new(process, &listing->request.options);
	int64_t rate = growth_shown_for(process), most = 0;
	enum metric metric = rate ? METRIC_GROWTH : listing->request.options.sort;
	uint32_t node = NO_NODE;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (metric_of_stack(metric, stack) > most) {
			most = metric_of_stack(metric, stack);
			node = stack->node;
		}
	}
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		if (mapping_growth(mapping) > most) {
			most = mapping->trend.bytes_per_hour;
			node = mapping->node;
		}
	}
	return (struct process_overview){ labeler, rate,
					  most ? label_of_stack(labeler, node) : NULL };
}

static void build(struct listing *listing)
{
	g_autoptr(GArray) ranks = rank_processes(listing->snapshot, listing->request.options.sort);
	GArray *overviews = listing->data = ARRAY_OF(struct process_overview);

	g_array_set_clear_func(overviews, clear_overview);
	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		struct process_overview overview = overview_new(listing, i);
		g_array_append_val(overviews, overview);

		uint32_t index = rank_at(ranks, i)->index;
		struct row row = { .key = index, .index = index, .number = i + 1 };
		g_autofree char *name = summary_name(snapshot_process(listing->snapshot, index));
		if (search_matches_text(listing, name))
			g_array_append_val(listing->rows, row);
	}
}

static const struct process_overview *overview_of(const struct listing *listing,
						  const struct row *row)
{
	return &g_array_index((GArray *)listing->data, struct process_overview, row->index);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct process_snapshot *process = snapshot_process(listing->snapshot, row->index);
	enum metric sort = listing->request.options.sort;
	enum metric shown = sort == METRIC_GROWTH ? METRIC_LIVE : sort;
	g_autofree char *comm = text_printable(process->comm ?: "?");
	g_autofree char *state = summary_state(process);

	if (process->process_count > 1)
		cells_add(cells, "PID", CELL_ESSENTIAL, 0, "%u and %u more", process->pid,
			  process->process_count - 1);
	else
		cells_add(cells, "PID", CELL_ESSENTIAL, 0, "%u", process->pid);
	cells_add(cells, "PROCESS", CELL_LEFT | CELL_ESSENTIAL, 0, "%s%s", comm,
		  process->warnings->len ? CAUTION " !" PLAIN : "");
	if (all_are_looks_alone(listing->snapshot))
		cells_add(cells, "HEAP", CELL_ESSENTIAL, 9, "%s",
			  amount_plain_bytes(process->look ? process->look->bytes : NOT_MEASURED)
				  .text);
	else
		cells_add_metric(cells, listing, process, shown,
				 metric_of(shown, &process->totals, 0));
	cells_add_metric(cells, listing, process, METRIC_GROWTH,
			 overview_of(listing, row)->growth_bytes_per_hour);
	cells_add(cells, "STATE", CELL_LEFT | CELL_ESSENTIAL, 0, "%s", state);
	cells_add(cells, "ANON", 0, 9, "%s", amount_plain_bytes(process->memory.anon_bytes).text);
}

static char *largest_type(const struct listing *listing, const struct look *look, int width)
{
	const char *start =
		all_are_looks_alone(listing->snapshot) ? "" : "not probed; largest type: ";

	if (!look || !look->types->len)
		return g_strdup(*start ? DIM "not probed" : DIM "-");

	g_autofree char *name = name_of_type(look, 0, width - (int)strlen(start));
	return g_strconcat(DIM, start, PLAIN, name, NULL);
}

static char *title_heading(const struct listing *listing, int width G_GNUC_UNUSED)
{
	return g_strdup(all_are_looks_alone(listing->snapshot) ? "LARGEST TYPE" : "TOP STACK");
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	const struct process_overview *overview = overview_of(listing, row);

	if (overview->top)
		return frame_title(overview->labeler, overview->top, width);
	const struct process_snapshot *process = snapshot_process(listing->snapshot, row->index);
	if (is_look_alone(process))
		return largest_type(listing, process->look, width);

	bool saw_nothing = !process->totals.allocs && !process->is_difference;
	return g_strdup(saw_nothing ? CAUTION "no allocations seen" : "");
}

const struct listing_view processes_view = {
	.noun = "processes",
	.build = build,
	.release = (GDestroyNotify)g_array_unref,
	.cells = cells,
	.title = title,
	.title_heading = title_heading,
};
