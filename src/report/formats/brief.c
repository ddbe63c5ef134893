#include "report/formats/brief.h"

#include "base/clock.h"
#include "report/formats/text.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "report/views/answer_text.h"
#include "report/views/view_table.h"

#define BRIEF_ROWS 3

static void add_look_alone(GPtrArray *lines, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	g_autofree char *name = summary_name(process);
	g_autoptr(GString) line = g_string_new(NULL);

	/* The first look begins with the run. */
	g_string_printf(line, BOLD "[%s] %s" PLAIN "  ",
			process->duration_ns < 10 * NS_PER_MS
				? "0s"
				: units_time(process->duration_ns).text,
			name);
	if (process->look) {
		g_autofree char *resident =
			resident_line(process, TEXT_WIDTH - styled_width(line->str));
		g_string_append(line, resident);
	}
	g_ptr_array_add(lines, styled_clip(line->str, TEXT_WIDTH));
}

static void add_status(GPtrArray *lines, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	const struct usage *totals = &process->totals;
	g_autofree char *name = summary_name(process);
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, BOLD "[%s] %s" PLAIN "  live %s in %s block%s  %s alloc%s",
			units_time(process->duration_ns).text, name,
			amount_bytes(process, totals->live_bytes).text,
			amount_count(process, totals->live_blocks).text,
			plural(totals->live_blocks), amount_count(process, totals->allocs).text,
			plural(totals->allocs));
	if (summary_cost_is_high(process)) {
		g_autofree char *slowdown = summary_slowdown(process);
		g_string_append_printf(line, "  %s", slowdown);
	}
	if (process_lost_events(process))
		g_string_append(line, "  " ALERT "inexact: events dropped" PLAIN);
	if (process_is_filtered(process))
		g_string_append(line, "  " CAUTION "rows filtered" PLAIN);
	lines_wrap(lines, line->str, TEXT_WIDTH, 2);

	g_autofree char *resident = resident_line(process, TEXT_WIDTH);
	if (resident)
		g_ptr_array_add(lines, styled_clip(resident, TEXT_WIDTH));
}

static void add_process(GPtrArray *lines, const struct listing *listing)
{
	bool is_alone = is_look_alone(listing->process);

	(is_alone ? add_look_alone : add_status)(lines, listing);

	AUTO(answer_free) struct answer *answer = answer_new(listing->process, listing->labeler);
	if (!answer_has_headline(answer))
		return;

	/* A look alone has no rows below that would show the rest. */
	g_autofree char *growth =
		answer_headline(answer, listing, is_alone ? 2 * TEXT_WIDTH : TEXT_WIDTH);
	if (is_alone)
		lines_wrap(lines, growth, TEXT_WIDTH, 2);
	else
		g_ptr_array_add(lines, styled_clip(growth, TEXT_WIDTH));
}

static void add_first_rows(GPtrArray *lines, const struct listing *listing, size_t limit)
{
	struct column_layout layout = { .width = TEXT_WIDTH };
	size_t count = 0;

	for (; count < MIN(limit, listing->rows->len); count++) {
		if (count && listing_row(listing, count)->idle)
			break;
		layout_fit(&layout, listing, listing_row(listing, count));
	}
	if (!count)
		return;
	layout_finish(&layout, listing);
	g_ptr_array_add(lines, listing_heading(listing, &layout));
	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(lines, listing_line(listing, &layout, listing_row(listing, i)));
}

void report_brief(FILE *out, const struct snapshot *snapshot, const struct report_options *options)
{
	g_autoptr(GPtrArray) lines = lines_new();
	struct listing_request request = { .options = *options,
					   .hides_empty = true,
					   .joins_stacks = true };
	guint count = snapshot->processes->len;

	request.options.limit = MIN(options->limit ?: SIZE_MAX, BRIEF_ROWS);
	if (options->view == VIEW_LEAKS || view_table[options->view].view->is_of_look)
		request.options.view = VIEW_STACKS; /* the scan and the look come at the end */
	if (count != 1) {
		g_autofree char *all = summary_of_all(snapshot);
		g_ptr_array_add(lines, styled_clip(all, TEXT_WIDTH));
		request.options.view = VIEW_PROCESSES;
	}
	if (count) {
		AUTO(listing_free) struct listing *listing = listing_open(snapshot, &request);
		if (count == 1)
			add_process(lines, listing);
		add_first_rows(lines, listing,
			       listing->view->is_whole ? SIZE_MAX : request.options.limit);
	}
	lines_add(lines, "%s", "");
	lines_write(out, lines, options->color);
}
