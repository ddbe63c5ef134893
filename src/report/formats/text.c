#include "report/formats/text.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/leak_text.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "report/views/findings.h"
#include "report/views/stack_text.h"
#include "report/views/stacks.h"
#include "report/views/types.h"
#include "report/views/view_table.h"
#include "snapshot/leaks.h"

#define CALLER_LINES 2
#define REMARK_INDENT 5
#define LEAST_ROWS_OF_GROUP 3
#define MAPPINGS_BESIDE_STACKS 3
#define HOLDINGS_BESIDE_STACKS 5
#define LEAST_BYTES_BESIDE_STACKS (64 << 10)
#define FEW_PROCESSES 5	      /* each gets a section */
#define PROCESSES_IN_DETAIL 3 /* when there are more */
#define MAX_OTHER_WARNINGS 5
#define MAX_WAITING_LINES 1024

struct report {
	const struct snapshot *snapshot;
	const struct report_options *options;
	FILE *out;
	GPtrArray *lines; /* not written yet */
	GPtrArray *unnamed_modules;
	bool has_step; /* the section that is being written has said what to do next */
};

/* A report of every stack would take more memory than the profile. The last line stays for
 * lines_add_gap. */
static void write_if_many(struct report *report)
{
	if (report->lines->len < MAX_WAITING_LINES)
		return;

	char *last = g_ptr_array_steal_index(report->lines, report->lines->len - 1);
	lines_write(report->out, report->lines, report->options->color);
	g_ptr_array_set_size(report->lines, 0);
	g_ptr_array_add(report->lines, last);
}

static struct listing *open_listing(const struct report *report, size_t process, enum view view)
{
	struct listing_request request = { .options = *report->options, .process = process };

	request.options.view = view;
	request.hides_empty = request.joins_stacks = request.options.limit;
	return listing_open(report->snapshot, &request);
}

static int by_position(const void *left, const void *right)
{
	const struct row *const *a = left, *const *b = right;
	return COMPARE(*a, *b);
}

static void include_row(GPtrArray *rows, const struct row *row)
{
	if (row && !g_ptr_array_find(rows, row, NULL))
		g_ptr_array_add(rows, (void *)row);
	g_ptr_array_sort(rows, by_position);
}

/* What the summary names as growing has a row, however low it ranks. */
static void include_causes(GPtrArray *rows, const struct listing *listing)
{
	g_autoptr(GArray) causes = causes_find(listing->process, listing->labeler);

	for (guint i = 0; i < MIN(causes->len, MAX_CAUSES_NAMED); i++) {
		const struct cause *cause = cause_at(causes, i);
		const struct cause_row *first = cause_row(cause, 0);
		if (listing_is(listing, cause_view(cause->kind)) ||
		    (cause->kind == CAUSE_BLOCKS && listing_is(listing, VIEW_LEAKS)))
			include_row(rows,
				    listing_find(listing, stack_key(first->node, first->end)));
	}
}

/* A cause with many stacks must leave room for the others. */
static bool is_late_in_group(const struct listing *listing, guint position, size_t limit)
{
	const struct cause *group = stacks_group_of(listing, listing_row(listing, position));
	size_t most = MAX(LEAST_ROWS_OF_GROUP, limit / 3);

	return group && limit && position >= most &&
	       stacks_group_of(listing, listing_row(listing, position - most)) == group;
}

/* The first `limit` rows that have any of the metric, or if none has, the first `limit`. */
static GPtrArray *choose_rows(const struct listing *listing, size_t limit)
{
	GPtrArray *rows = g_ptr_array_new();
	bool takes_all = !limit || listing->view->is_whole;

	for (int take_idle = takes_all; take_idle <= 1 && !rows->len; take_idle++) {
		for (guint i = 0; i < listing->rows->len && (takes_all || rows->len < limit); i++) {
			if ((take_idle || !listing_row(listing, i)->idle) &&
			    !is_late_in_group(listing, i, limit))
				g_ptr_array_add(rows, (void *)listing_row(listing, i));
		}
	}
	if (listing->view->has_stacks)
		include_causes(rows, listing);
	for (guint i = rows->len; i < listing->rows->len; i++) {
		if (listing_row(listing, i)->is_named)
			include_row(rows, listing_row(listing, i));
	}
	return rows;
}

static void add_leak_remark(GPtrArray *lines, const struct listing *listing, const struct row *row)
{
	g_autofree char *remark =
		leak_text_of_stack(listing->labeler, listing->process, row->index);
	g_autoptr(GPtrArray) wrapped = lines_new();

	if (remark)
		lines_wrap(wrapped, remark, TEXT_WIDTH - REMARK_INDENT, 2);
	for (guint i = 0; i < wrapped->len; i++)
		lines_add(lines, "%*s%s", REMARK_INDENT, "", (const char *)wrapped->pdata[i]);
}

static char *clipped_remark(const char *remark)
{
	g_autofree char *line = g_strdup_printf("%*s%s", REMARK_INDENT, "", remark);
	return styled_clip(line, TEXT_WIDTH);
}

static void add_line_of_row(GPtrArray *lines, const struct listing *listing,
			    const struct column_layout *layout, const struct row *row)
{
	char *line = listing_line(listing, layout, row);
	g_autofree char *flow = stacks_flow_left_out(listing, row, line);
	g_autofree char *via = stack_via_left_out(listing, row, line);

	g_ptr_array_add(lines, line);
	if (via)
		g_ptr_array_add(lines, clipped_remark(via));
	if (flow)
		lines_add(lines, "%*s%s", REMARK_INDENT, "", flow);
}

/* `caption` may be NULL. */
static void add_rows(struct report *report, const struct listing *listing, const GPtrArray *rows,
		     const char *caption)
{
	struct column_layout layout = { .width = TEXT_WIDTH };
	g_autoptr(GHashTable) peeked = g_hash_table_new(NULL, NULL);
	const struct cause *last_group = NULL;

	FOR_EACH_POINTER(const struct row, row, rows) {
		struct row sum = stacks_sum_row(row);
		const struct cause *group = stacks_group_of(listing, row);
		layout_fit(&layout, listing, row);
		if (group && group != last_group)
			layout_fit(&layout, listing, &sum);
		last_group = group;
	}
	layout_finish(&layout, listing);
	last_group = NULL;

	/* The totals of the stacks are their caption. */
	if (!listing_is(listing, VIEW_STACKS))
		lines_add_gap(report->lines);
	if (caption)
		lines_add(report->lines, BOLD "%s", caption);
	g_ptr_array_add(report->lines, listing_heading(listing, &layout));
	FOR_EACH_POINTER(const struct row, row, rows) {
		struct row sum = stacks_sum_row(row);
		const struct cause *group = stacks_group_of(listing, row);
		if (group && group != last_group)
			g_ptr_array_add(report->lines, listing_line(listing, &layout, &sum));
		last_group = group;
		add_line_of_row(report->lines, listing, &layout, row);
		if (listing->view->has_stacks)
			stack_callers(report->lines, listing, row, TEXT_WIDTH,
				      report->options->full_stacks ? 0 : CALLER_LINES);
		if (listing_is(listing, VIEW_LEAKS))
			add_leak_remark(report->lines, listing, row);
		if (listing->view->has_peeks && report->options->shows_peeks)
			types_add_peeks(report->lines, listing, row, TEXT_WIDTH, peeked);
		write_if_many(report);
	}
	labeler_collect_unnamed(listing->labeler, report->unnamed_modules);
}

/* Threads' stacks and reservations are large, and take next to no memory. */
static bool rivals_heap(const struct process_snapshot *process, const struct mapping_stats *mapping)
{
	int64_t bytes = mapping->resident_bytes == NOT_MEASURED ? mapping->live_bytes
								: mapping->resident_bytes;

	return bytes >= MAX(process->totals.live_bytes / 4, 1 << 20);
}

/* Memory that the program maps itself is part of the answer if it grows or rivals the heap. */
static void add_notable_mappings(struct report *report, size_t index)
{
	const struct process_snapshot *process = snapshot_process(report->snapshot, index);
	if (!process->mappings->len)
		return;

	AUTO(listing_free) struct listing *listing = open_listing(report, index, VIEW_MAPPINGS);
	g_autoptr(GPtrArray) rows = g_ptr_array_new();
	size_t limit = MIN(report->options->limit ?: SIZE_MAX, MAPPINGS_BESIDE_STACKS);

	for (guint i = 0; i < listing->rows->len && rows->len < limit; i++) {
		if (rivals_heap(process, process_mapping(process, listing_row(listing, i)->index)))
			include_row(rows, listing_row(listing, i));
	}
	include_causes(rows, listing);
	if (rows->len)
		add_rows(report, listing, rows, NULL);
}

static void add_touches_that_explain(struct report *report, size_t index)
{
	if (!snapshot_process(report->snapshot, index)->touches->len)
		return;

	AUTO(listing_free) struct listing *listing = open_listing(report, index, VIEW_TOUCHES);
	g_autoptr(GPtrArray) rows = g_ptr_array_new();
	include_causes(rows, listing);
	if (rows->len)
		add_rows(report, listing, rows, NULL);
}

static const char *next_step_for_look(const struct listing *listing, size_t shown)
{
	const struct look *look = listing->process->look;

	if (listing->view != &holdings_view && listing->view != &older_holdings_view)
		return shown == listing->total_count ? "" : "-n 0 shows all.";
	if (!look->holders->len)
		return "Next: --view memory has every part of the memory.";
	if (is_look_alone(listing->process) && !look_has_growth(look) && !look->is_core)
		return "Next: --view holders or memory for more, inspect -d 1m for what grows.";
	return "Next: --view holders shows what holds what, --view memory every part.";
}

static const char *next_step(const struct listing *listing, size_t shown)
{
	const struct process_snapshot *process = listing->process;
	enum metric sort = listing->request.options.sort;
	bool is_stacks = listing_is(listing, VIEW_STACKS);

	if (listing->view->is_of_look)
		return next_step_for_look(listing, shown);
	if (metric_why_unmeasured(sort, process) && !is_look_alone(process))
		return metric_why_unmeasured(sort, process);
	if (is_stacks && sort == METRIC_LIVE &&
	    process->totals.peak_bytes > 2 * process->totals.live_bytes && !process->is_difference)
		return "Next: --sort peak shows what held the peak, --sort allocs what is busiest.";
	if (is_stacks && process_was_scanned(process))
		return "Next: --view leaks shows what leaked, and what holds the rest.";
	if (shown == listing->total_count)
		return "";
	if (is_stacks)
		return "-n 0 shows all, --view functions adds them up, --focus RE picks some.";
	return "-n 0 shows all.";
}

static void add_count(struct report *report, const struct listing *listing, size_t shown)
{
	const char *next = next_step(listing, shown);

	if (g_str_has_prefix(next, "Next:")) {
		if (report->has_step)
			next = shown == listing->total_count ? "" : "-n 0 shows all.";
		report->has_step = true;
	}

	if (shown == listing->total_count && !*next)
		return;

	char *text = shown == listing->total_count
			     ? g_strconcat(DIM, next, NULL)
			     : g_strdup_printf(DIM "%s of %s %s shown.%s%s",
					       units_count((int64_t)shown).text,
					       units_count((int64_t)listing->total_count).text,
					       listing->view->noun, *next ? " " : "", next);

	lines_add_gap(report->lines);
	lines_add_paragraph(report->lines, text, TEXT_WIDTH);
}

static size_t count_shown(const struct listing *listing, const GPtrArray *rows)
{
	size_t count = 0;

	FOR_EACH_POINTER(const struct row, row, rows)
		count += listing_stacks_in_row(listing, row);
	return count;
}

static struct listing *open_holdings(const struct report *report, size_t process,
				     const struct listing_view *view, size_t limit)
{
	struct listing_request request = { .options = *report->options, .process = process };

	request.options.view = VIEW_TYPES;
	request.options.limit = limit;
	return listing_new(view, report->snapshot, &request);
}

/* Under the stacks: the part of the heap that they do not cover, as far as that can be told. */
static void add_holdings(struct report *report, size_t index)
{
	const struct process_snapshot *process = snapshot_process(report->snapshot, index);
	int64_t older_bytes = process->is_difference || process->coverage.from_start
				      ? NOT_MEASURED
				      : look_older_bytes(process->look);
	bool is_older = older_bytes != NOT_MEASURED;
	size_t limit = MIN(report->options->limit, HOLDINGS_BESIDE_STACKS);

	if (limit && (is_older ? older_bytes : process->look->bytes) < LEAST_BYTES_BESIDE_STACKS)
		return;

	AUTO(listing_free)
	struct listing *listing = open_holdings(
		report, index, is_older ? &older_holdings_view : &holdings_view, limit);
	g_autoptr(GPtrArray) rows = choose_rows(listing, limit);
	g_autoptr(GString) caption = g_string_new(is_older ? "Already there"
						  : process->coverage.from_start
							  ? "The whole heap"
							  : "Already there or new: the whole heap");
	if (!rows->len)
		return;
	if (!look_is_recent(process))
		g_string_append_printf(caption, ", at %s", units_time(process->look->time_ns).text);
	add_rows(report, listing, rows, caption->str);
	add_count(report, listing, rows->len);
}

/* For a look that has no blocks to list. */
static void add_parts(struct report *report, size_t index)
{
	AUTO(listing_free) struct listing *listing = open_listing(report, index, VIEW_MEMORY);
	g_autoptr(GPtrArray) rows = choose_rows(listing, 0);

	if (rows->len)
		add_rows(report, listing, rows, NULL);
}

static void add_section(struct report *report, size_t index)
{
	const struct process_snapshot *process = snapshot_process(report->snapshot, index);
	bool shows_leaks = report->options->prefers_leaks && process_was_scanned(process);
	enum view view = shows_leaks ? VIEW_LEAKS : report->options->view;
	bool is_first_screen = view == VIEW_STACKS || shows_leaks;
	bool has_only_holdings = is_look_alone(process) && (is_first_screen || view == VIEW_LEAKS);
	AUTO(listing_free)
	struct listing *listing = has_only_holdings ? open_holdings(report, index, &holdings_view,
								    report->options->limit)
						    : open_listing(report, index, view);
	g_autoptr(GPtrArray) rows = choose_rows(listing, report->options->limit);
	bool saw_nothing = !process->totals.allocs && !process->is_difference;
	bool has_both = is_first_screen && process->look && !is_look_alone(process);
	AUTO(answer_free) struct answer *answer = answer_new(process, listing->labeler);
	bool has_mappings_first = view == VIEW_STACKS && answer_leads_with(answer, CAUSE_MAPPINGS);
	bool has_touches_first = view == VIEW_STACKS && answer_leads_with(answer, CAUSE_TOUCHES);

	findings_add_opening(report->lines, answer, listing, TEXT_WIDTH);
	report->has_step = answer->step != STEP_NONE;
	if (has_mappings_first)
		add_notable_mappings(report, index);
	if (has_touches_first)
		add_touches_that_explain(report, index);
	findings_add_totals(report->lines, process, TEXT_WIDTH);
	if (has_only_holdings && view == VIEW_LEAKS && process->look && !process->look->is_judged) {
		lines_add_gap(report->lines);
		lines_add(report->lines,
			  CAUTION "This look was not judged, so it shows no leaks." PLAIN "%s",
			  process->look->stopped ? "" : " heapwatch inspect --leaks finds them.");
	}
	if (rows->len) {
		add_rows(report, listing, rows, NULL);
	} else if (has_only_holdings) {
		add_parts(report, index);
	} else if (!saw_nothing || is_look_alone(process) || view == VIEW_MAPPINGS ||
		   view == VIEW_TOUCHES || listing->view->is_of_look) {
		if (view != VIEW_STACKS)
			lines_add_gap(report->lines);
		lines_add(report->lines, "%s", listing_why_empty(listing));
	}
	if (rows->len && view != VIEW_SIZES && view != VIEW_PROCESSES && view != VIEW_MEMORY)
		add_count(report, listing, count_shown(listing, rows));
	if (is_first_screen && !has_mappings_first)
		add_notable_mappings(report, index);
	if (is_first_screen && !has_touches_first)
		add_touches_that_explain(report, index);
	if (has_both)
		add_holdings(report, index);
}

static void add_overview(struct report *report, const GArray *interest)
{
	AUTO(listing_free) struct listing *listing = open_listing(report, 0, VIEW_PROCESSES);
	g_autoptr(GPtrArray) rows = choose_rows(listing, report->options->limit);

	for (guint i = 0; i < MIN(interest->len, PROCESSES_IN_DETAIL); i++) {
		if (rank_at(interest, i)->by[0] || rank_at(interest, i)->by[1])
			include_row(rows, listing_find(listing, rank_at(interest, i)->index));
	}
	lines_add_paragraph(report->lines, summary_of_all(report->snapshot), TEXT_WIDTH);
	add_rows(report, listing, rows, NULL);
	if (rows->len < listing->total_count)
		add_count(report, listing, rows->len);
}

/* Processes that get no section still get their warnings shown, each wording once. */
static void add_other_warnings(struct report *report, const GArray *interest, guint first)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
	const char *texts[MAX_OTHER_WARNINGS]; /* the first wordings, and who had each first */
	uint32_t pids[MAX_OTHER_WARNINGS];
	guint shown = 0;

	for (guint i = first; i < interest->len; i++) {
		const struct process_snapshot *process =
			snapshot_process(report->snapshot, rank_at(interest, i)->index);
		FOR_EACH(const struct warning, warning, process->warnings) {
			guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, warning->text));
			g_hash_table_insert(counts, warning->text, GUINT_TO_POINTER(count + 1));
			if (!count && shown < MAX_OTHER_WARNINGS) {
				texts[shown] = warning->text;
				pids[shown++] = process->pid;
			}
		}
	}
	lines_add_gap(report->lines);
	for (guint i = 0; i < shown; i++) {
		guint more = GPOINTER_TO_UINT(g_hash_table_lookup(counts, texts[i])) - 1;
		g_autofree char *who =
			g_strdup_printf(more ? " for %u and %u more" : " for %u", pids[i], more);
		lines_add_paragraph(report->lines, summary_warning(who, texts[i]), TEXT_WIDTH);
	}
	if (g_hash_table_size(counts) > shown)
		lines_add(report->lines,
			  CAUTION "%u more warnings" PLAIN " are in the JSON report.",
			  g_hash_table_size(counts) - shown);
}

static void add_processes(struct report *report)
{
	g_autoptr(GArray) interest = rank_by_interest(report->snapshot, report->options->sort);
	guint detailed = interest->len;

	if (report->options->view == VIEW_PROCESSES)
		detailed = 0;
	else if (report->options->limit && interest->len > FEW_PROCESSES)
		detailed = PROCESSES_IN_DETAIL;

	add_overview(report, interest);
	add_other_warnings(report, interest, detailed);
	for (guint i = 0; i < detailed; i++) {
		g_autofree char *rule = g_strnfill(TEXT_WIDTH, '-');
		lines_add_gap(report->lines);
		lines_add(report->lines, DIM "%s", rule);
		add_section(report, rank_at(interest, i)->index);
	}
	if (detailed && detailed < interest->len) {
		lines_add_gap(report->lines);
		lines_add(report->lines,
			  DIM "%u of %u processes shown in detail. -n 0 shows all, --merge adds "
			      "them together.",
			  detailed, interest->len);
	}
}

int text_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err G_GNUC_UNUSED)
{
	g_autoptr(GPtrArray) lines = lines_new();
	g_autoptr(GPtrArray) unnamed_modules = g_ptr_array_new_with_free_func(g_free);
	struct report report = { snapshot, options, out, lines, unnamed_modules, false };

	if (snapshot->processes->len == 1)
		add_section(&report, 0);
	else if (snapshot->processes->len)
		add_processes(&report);
	else
		lines_add_paragraph(lines, summary_of_all(snapshot), TEXT_WIDTH);
	lines_add_paragraph(lines, symbols_advice(unnamed_modules), TEXT_WIDTH);
	lines_write(out, lines, options->color);
	return 0;
}

char *text_report_string(const struct snapshot *snapshot, const struct report_options *options)
{
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return NULL;
	text_report_write(out, snapshot, options, NULL);
	fclose(out);
	return text;
}
