#include "report/html/page_figures.h"

#include <math.h>

#include "base/text.h"
#include "snapshot/leaks.h"

/* What the page knows of a stack, a mapping's stack or the whole process at one moment. */
struct page_values {
	struct stack_stats stack;
	int64_t growth_bytes_per_hour;
	int64_t mapped_bytes;
	int64_t mapped_resident_bytes;
	int64_t ranges;
	int64_t touched_resident_bytes;
	int64_t touched_bytes;
	int64_t verdict;
	int64_t bytes_per_hour; /* while it is growing */
	int64_t leaked_bytes;
};

enum role {
	ROLE_METRIC, /* has a tile, a flame graph and a column */
	ROLE_PART,   /* the script uses it by name */
	ROLE_DETAIL, /* shown in an opened row, for the last moment only */
};

struct page_figure {
	const struct figure *figure;
	size_t offset; /* of an int64_t in struct page_values */
	enum role role;
	enum page_row_kind kind; /* of the rows that have it, or ANY_KIND */
};

#define ANY_KIND PAGE_ROW_KINDS

/* What only the page has as a figure. */
/* clang-format off */
static const struct figure leaked_figure = { .name = "leaked", .unit = UNIT_SIZE, .title = "Leaked",
	.meaning = "Bytes that the program could no longer reach at the scan" };
static const struct figure mapped_figure = { .name = "mapped", .unit = UNIT_BYTES, .title = "Mapped",
	.meaning = "Address space that the program mapped itself, outside its allocator" };
static const struct figure resident_figure = { .name = "resident", .unit = UNIT_BYTES, .title = "Resident" };
static const struct figure touched_figure = { .name = "touched", .unit = UNIT_BYTES, .title = "First touched",
	.meaning = "Resident pages, by the stack that touched them first. Estimates; they overlap the heap and mappings" };
static const struct figure ever_touched_figure = { .name = "ever", .unit = UNIT_BYTES, .title = "Ever touched" };
static const struct figure verdict_figure = { .name = "verdict", .unit = UNIT_COUNT, .title = "Trend" };
static const struct figure ranges_figure = { .name = "ranges", .unit = UNIT_COUNT, .title = "Ranges" };
static const struct figure rate_figure = { .name = "rate", .unit = UNIT_RATE, .title = "Rate" };
/* clang-format on */

#define AT(member) offsetof(struct page_values, member)

static void add_figure(GArray *figures, const struct figure *figure, size_t record_offset,
		       enum role role, enum page_row_kind kind)
{
	struct page_figure added = { figure, record_offset + figure->offset, role, kind };
	g_array_append_val(figures, added);
}

/* The last has no figure. The script hides a metric whose total was not measured. */
static struct page_figure *list_figures(void)
{
	GArray *figures = g_array_new(TRUE, TRUE, sizeof(struct page_figure));
	const struct figure *shown;

	for (enum metric metric = 0; metric_figure(metric); metric++) {
		if (metric != METRIC_GROWTH)
			add_figure(figures, metric_figure(metric), AT(stack.usage), ROLE_METRIC,
				   PAGE_ROW_HEAP);
		if (metric == METRIC_LIVE)
			add_figure(figures, &leaked_figure, AT(leaked_bytes), ROLE_METRIC,
				   PAGE_ROW_HEAP);
		if (metric == METRIC_PEAK)
			add_figure(figures, &growth_figure, AT(growth_bytes_per_hour), ROLE_METRIC,
				   ANY_KIND);
	}
	add_figure(figures, &mapped_figure, AT(mapped_bytes), ROLE_METRIC, PAGE_ROW_MAPPING);
	add_figure(figures, &resident_figure, AT(mapped_resident_bytes), ROLE_PART,
		   PAGE_ROW_MAPPING);
	add_figure(figures, &ranges_figure, AT(ranges), ROLE_PART, PAGE_ROW_MAPPING);
	add_figure(figures, &touched_figure, AT(touched_resident_bytes), ROLE_METRIC,
		   PAGE_ROW_TOUCH);
	add_figure(figures, &ever_touched_figure, AT(touched_bytes), ROLE_PART, PAGE_ROW_TOUCH);
	add_figure(figures, &verdict_figure, AT(verdict), ROLE_PART, ANY_KIND);
	add_figure(figures, &rate_figure, AT(bytes_per_hour), ROLE_PART, ANY_KIND);
	for (unsigned i = 0; (shown = usage_figure_shown(i)); i++) {
		if (shown->name && !shown->sort_key)
			add_figure(figures, shown, AT(stack.usage), ROLE_PART, PAGE_ROW_HEAP);
	}
	FOR_EACH_FIGURE(figure, stack_figures) {
		if (figure->name)
			add_figure(figures, figure, AT(stack),
				   figure->kind == FIGURE_ERROR ? ROLE_PART : ROLE_DETAIL,
				   PAGE_ROW_HEAP);
	}
	return (void *)g_array_free(figures, FALSE);
}

static int64_t value_of(const struct page_figure *each, const struct page_values *values)
{
	return G_STRUCT_MEMBER(int64_t, values, each->offset);
}

static struct stack_stats sum_of_stacks(const struct process_snapshot *process)
{
	struct stack_stats sum = { .usage = process->totals,
				   .live_bytes_error = process->live_bytes_error };
	double variance = 0;

	if (!process_is_filtered(process))
		return sum;
	sum.usage = process_tally(process).usage;
	FOR_EACH(const struct stack_stats, stack, process->stacks)
		variance += pow((double)MAX(stack->live_bytes_error, 0), 2);
	if (sum.live_bytes_error != NOT_MEASURED)
		sum.live_bytes_error = llround(sqrt(variance));
	return sum;
}

/* Under a filter, of the stacks that pass it. */
static struct page_values values_of_process(const struct process_snapshot *process)
{
	int64_t touched_bytes = 0, resident_bytes = 0;

	FOR_EACH(const struct touch_stats, touch, process->touches)
		touched_bytes += touch->resident_bytes;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		bool is_known =
			resident_bytes != NOT_MEASURED && mapping->resident_bytes != NOT_MEASURED;
		resident_bytes = is_known ? resident_bytes + mapping->resident_bytes : NOT_MEASURED;
	}
	return (struct page_values){
		.stack = sum_of_stacks(process),
		.mapped_resident_bytes = resident_bytes,
		.touched_resident_bytes = touched_bytes,
		.growth_bytes_per_hour = process_growth_bytes_per_hour(process),
		.mapped_bytes = process_mapped_bytes(process) - process->filter.hidden_mapped_bytes,
		.verdict = process->trend.verdict,
		.leaked_bytes =
			process_was_scanned(process) ? process_leaked_bytes(process) : NOT_MEASURED,
	};
}

/* Only the heap's figures follow from the samples of blocks. */
static const char *unit_of(const struct page_figure *each)
{
	static const char *const units[] = {
		[UNIT_BYTES] = "bytes", [UNIT_COUNT] = "count", [UNIT_RATE] = "rate",
		[UNIT_SIZE] = "size",	[UNIT_TIME] = "time",
	};

	if (each->kind == PAGE_ROW_HEAP || each->kind == ANY_KIND)
		return units[each->figure->unit];
	return each->figure->unit == UNIT_COUNT ? "ranges" : "pages";
}

static void write_figures(struct json_stream *json, const struct page_figure *figures)
{
	static const char *const roles[] = {
		[ROLE_METRIC] = "metric", [ROLE_PART] = "part", [ROLE_DETAIL] = "detail"
	};

	json_stream_open(json, "figures", '[');
	for (const struct page_figure *each = figures; each->figure; each++) {
		const struct figure *figure = each->figure;
		json_stream_open(json, NULL, '{');
		json_stream_string(json, "name", figure->name);
		json_stream_string(json, "role", roles[each->role]);
		json_stream_string(json, "unit", unit_of(each));
		json_stream_int(json, "rowKind",
				each->kind == ANY_KIND ? NOT_MEASURED : (int64_t)each->kind);
		json_stream_string(json, "title", figure->title);
		json_stream_string(json, "meaning", figure->meaning);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');

	json_stream_open(json, "verdicts", '[');
	for (enum verdict verdict = VERDICT_UNKNOWN; verdict <= VERDICT_SHRINKING; verdict++)
		json_stream_string(json, NULL, verdict_name(verdict));
	json_stream_close(json, ']');
}

static struct page_values *values_by_row(const struct page_rows *rows,
					 const struct process_snapshot *process)
{
	struct page_values *values = g_new0(struct page_values, rows->stacks->len);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		struct page_values *row =
			&values[page_row_of(rows, PAGE_ROW_HEAP, stack->node, stack->end)];
		row->stack = *stack;
		row->growth_bytes_per_hour = row->bytes_per_hour = trend_growth(stack->trend);
		row->verdict = stack->trend.verdict;
		row->leaked_bytes = leaked_bytes(&process_stack_leaks(process, stack)->leaked);
	}
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		struct page_values *row =
			&values[page_row_of(rows, PAGE_ROW_MAPPING, mapping->node, mapping->end)];
		row->mapped_bytes = mapping->live_bytes;
		row->ranges = mapping->count;
		row->growth_bytes_per_hour = row->bytes_per_hour = mapping_growth(mapping);
		row->mapped_resident_bytes = mapping->resident_bytes;
		row->verdict = mapping->trend.verdict;
	}
	/* Their growth is no part of the metric, which would count the same memory twice. */
	FOR_EACH(const struct touch_stats, touch, process->touches) {
		struct page_values *row =
			&values[page_row_of(rows, PAGE_ROW_TOUCH, touch->node, touch->end)];
		row->touched_resident_bytes = touch->resident_bytes;
		row->touched_bytes = touch->touched_bytes;
		row->bytes_per_hour = trend_growth(touch->trend);
		row->verdict = touch->trend.verdict;
	}
	return values;
}

/* Most stacks stand still between two moments, so only the others are written. Details are not
 * compared with `before`, which the page was never told. */
static void write_changes(struct json_stream *json, const struct page_figure *each,
			  const struct page_values *before, const struct page_values *now,
			  guint count)
{
	json_stream_open(json, each->figure->name, '[');
	for (guint row = 0, previous = 0; row < count; row++) {
		int64_t value = value_of(each, &now[row]);
		bool is_known = before && each->role != ROLE_DETAIL;
		if (value == (is_known ? value_of(each, &before[row]) : 0))
			continue;
		json_stream_int(json, NULL, row - previous);
		json_stream_int(json, NULL, value);
		previous = row;
	}
	json_stream_close(json, ']');
}

static void write_totals(struct json_stream *json, const struct page_figure *figures,
			 const struct process_snapshot *process)
{
	struct page_values totals = values_of_process(process);

	json_stream_int(json, "timeNs", (int64_t)process->duration_ns);
	json_stream_int(json, "liveBytes", process->totals.live_bytes);
	json_stream_open(json, "totals", '{');
	for (const struct page_figure *each = figures; each->figure; each++) {
		if (each->role != ROLE_DETAIL)
			json_stream_int(json, each->figure->name, value_of(each, &totals));
	}
	json_stream_close(json, '}');
}

static void write_sizes_and_threads(struct json_stream *json,
				    const struct process_snapshot *process)
{
	json_stream_open(json, "sizes", '[');
	for (int c = 0; c < SIZE_CLASSES; c++) {
		json_stream_open(json, NULL, '[');
		json_stream_int(json, NULL, size_class_min_bytes(c));
		json_stream_int(json, NULL, process->size_classes[c].allocs);
		json_stream_int(json, NULL, process->size_classes[c].live_blocks);
		json_stream_close(json, ']');
	}
	json_stream_close(json, ']');

	json_stream_open(json, "threads", '[');
	FOR_EACH(const struct thread_stats, thread, process->threads) {
		g_autofree char *name = g_strndup(thread->name, sizeof(thread->name));
		g_autofree char *printable = text_printable(name);
		json_stream_open(json, NULL, '[');
		json_stream_int(json, NULL, thread->tid);
		json_stream_string(json, NULL, printable);
		json_stream_int(json, NULL, thread->allocs);
		json_stream_int(json, NULL, thread->alloc_bytes);
		json_stream_int(json, NULL, thread->freed_bytes);
		json_stream_close(json, ']');
	}
	json_stream_close(json, ']');
}

void page_figures_write(struct json_stream *json, const struct page_rows *rows,
			const GPtrArray *moments)
{
	g_autofree struct page_figure *figures = list_figures();
	write_figures(json, figures);
	g_autofree struct page_values *before = NULL;

	json_stream_open(json, "moments", '[');
	for (guint m = 0; m < moments->len; m++) {
		struct page_values *now = values_by_row(rows, moments->pdata[m]);
		json_stream_open(json, NULL, '{');
		write_totals(json, figures, moments->pdata[m]);
		write_sizes_and_threads(json, moments->pdata[m]);
		json_stream_open(json, "changes", '{');
		for (const struct page_figure *each = figures; each->figure; each++) {
			if (each->role != ROLE_DETAIL || m == moments->len - 1)
				write_changes(json, each, before, now, rows->stacks->len);
		}
		json_stream_close(json, '}');
		json_stream_close(json, '}');
		g_free(before);
		before = now;
	}
	json_stream_close(json, ']');
}
