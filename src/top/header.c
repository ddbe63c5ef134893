/* What stands above the list: who is watched, the totals and their graph, and what they mean. */
#include "base/text.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/resident_text.h"
#include "report/text/summary.h"
#include "report/views/findings.h"
#include "report/views/next_step.h"
#include "snapshot/figures.h"
#include "top/graph.h"
#include "top/parts.h"

#define FIGURES_WIDTH 42
#define MIN_GRAPH_WIDTH 24
#define MAX_FINDING_LINES 5
#define LABEL(text) ACCENT text PLAIN
#define NEXT BOLD "Next:" PLAIN " "
#define BADGE(text) CAUTION "[" text "]" PLAIN " "

static void add_state(GPtrArray *lines, const struct screen *screen)
{
	const struct listing *listing = screen_listing(screen);
	g_autoptr(GString) line = g_string_new(NULL);
	g_autofree char *ending = summary_ending(listing->process);

	if (screen->request.frozen)
		g_string_append(line, BADGE("paused"));
	if (screen->rendered->update->is_last)
		g_string_append(line, BADGE("ended"));
	if (listing->process->is_comparison)
		g_string_append(line, BADGE("change from the base"));
	else if (listing->process->is_difference)
		g_string_append_printf(line, BADGE("change since the mark at %s"),
				       units_time(listing->process->since_ns).text);
	if (listing->request.search) {
		g_autofree char *search = text_printable(listing->request.search);
		g_string_append_printf(line, BADGE("search: %s"), search);
	}
	if (listing->snapshot->processes->len > 1)
		g_string_append_printf(line, "Process %zu of %u" DIM " ([ and ] switch)" PLAIN ". ",
				       listing->request.process + 1,
				       listing->snapshot->processes->len);
	g_string_append(line, ending ?: "");
	if (line->len)
		lines_add(lines, "%s", g_strchomp(line->str));
}

static void add_live(GPtrArray *lines, const struct process_snapshot *process)
{
	const struct usage *totals = &process->totals;
	bool has_error = process_shows_errors(process) &&
			 process->live_bytes_error != NOT_MEASURED && totals->live_bytes;
	struct units_text share = amount_share(process->live_bytes_error, ABS(totals->live_bytes));
	g_autofree char *error = has_error ? g_strconcat(" +-", share.text, NULL) : g_strdup("");

	lines_add(lines, LABEL("Live") "  " BOLD "%s" PLAIN "%s in %s block%s%s",
		  amount_bytes(process, totals->live_bytes).text, error,
		  amount_count(process, totals->live_blocks).text, plural(totals->live_blocks),
		  process->coverage.from_start || process->is_difference ? "" : " since attach");
}

static void add_figures(GPtrArray *lines, const struct screen *screen)
{
	const struct listing *listing = screen_listing(screen);
	const struct process_snapshot *process = listing->process;
	struct rate rate = screen->rendered->update->rates[listing->request.process];
	const char *about = process_has_estimates(process) ? "~" : "";

	add_live(lines, process);
	lines_add(lines, LABEL("Peak") "  %s   " LABEL("mmap") " %s",
		  amount_bytes(process, process->totals.peak_bytes).text,
		  amount_mapped(process, process_mapped_bytes(process)).text);
	if (rate.allocs_per_s == NOT_MEASURED)
		lines_add(lines, LABEL("Made") "  %s allocs, %s",
			  amount_count(process, process->totals.allocs).text,
			  amount_bytes(process, process->totals.alloc_bytes).text);
	else
		lines_add(lines, LABEL("Rate") "  %s%s allocs/s, %s%s/s", about,
			  units_count(rate.allocs_per_s).text, about,
			  units_size(rate.bytes_per_s).text);
}

static void add_figures_and_graph(GPtrArray *lines, const struct screen *screen, int width)
{
	g_autoptr(GPtrArray) figures = lines_new();
	g_autoptr(GPtrArray) graph = lines_new();
	int figures_width = FIGURES_WIDTH;

	add_figures(figures, screen);
	for (guint i = 0; i < figures->len; i++)
		figures_width = MAX(figures_width, styled_width(figures->pdata[i]));
	if (width - figures_width >= MIN_GRAPH_WIDTH)
		graph_fill(graph, screen_listing(screen)->process, width - figures_width,
			   (int)figures->len, terminal_has_unicode());
	for (guint i = 0; i < figures->len; i++) {
		GString *line = g_string_new(figures->pdata[i]);
		if (graph->len) {
			styled_pad(line, figures_width);
			g_string_append(line, graph->pdata[i]);
		}
		g_ptr_array_add(lines, g_string_free(line, FALSE));
	}
}

static void add_first_warning(GPtrArray *lines, const struct answer *answer)
{
	g_autofree char *first = NULL;
	guint count = 0;

	FOR_EACH(const struct warning, warning, answer->process->warnings) {
		if (!answer_settles(answer, warning) && !count++)
			first = text_printable(warning->text);
	}
	if (count > 1)
		lines_add(lines, CAUTION "%u warnings (i):" PLAIN " %s", count, first);
	else if (count)
		lines_add(lines, CAUTION "Warning (i):" PLAIN " %s", first);
}

/* A sentence that does not fit is left out whole, unless it is the first, which is cut. */
static void add_findings(GPtrArray *lines, const struct answer *answer,
			 const struct listing *listing, int width, int max_lines)
{
	g_autoptr(GPtrArray) findings = lines_new();

	answer_add_details(findings, answer, listing, width);
	findings_add(findings, answer, listing);
	FOR_EACH_POINTER(const char, finding, findings) {
		guint before = lines->len;
		lines_wrap(lines, finding, width, 2);
		if ((int)lines->len > max_lines) {
			g_ptr_array_set_size(lines, before ? (int)before : max_lines);
			break;
		}
	}
}

/* Where a key does what the report's option would. */
static void add_step(GPtrArray *lines, const struct answer *answer)
{
	bool is_running = answer->process->end.reason == END_RUNNING;

	if (answer->step == STEP_SEE_HOLDER)
		lines_add(lines, NEXT "find what should remove those blocks; " LABEL(
					 "H") " shows what holds them.");
	else if (answer->step == STEP_SEE_MAPPINGS)
		lines_add(lines,
			  NEXT "find what should unmap them; " LABEL("6") " lists the mappings.");
	else if (answer->step == STEP_SEE_TOUCHES)
		lines_add(lines, NEXT "find what that code keeps filling; " LABEL(
					 "9") " lists what touches new pages.");
	else if (answer->step == STEP_SCAN && is_running)
		lines_add(lines,
			  NEXT LABEL("c") " tells whether anything still points to those blocks.");
	else if (answer->step != STEP_NONE)
		g_ptr_array_add(lines, answer_next_step(answer));
}

/* The parts, from top to bottom. */
enum {
	PART_WHO,
	PART_STATE,
	PART_RESIDENT,
	PART_GROWTH,
	PART_FINDINGS,
	PART_STEP,
	PART_WARNING,
	PART_FIGURES,
	PART_COUNT,
};

static void fill_parts(GPtrArray **parts, const struct screen *screen, const struct answer *answer,
		       int width)
{
	const struct listing *listing = screen_listing(screen);
	g_autofree char *who = summary_header(listing->process, width);

	lines_wrap(parts[PART_WHO], who, width, 2);
	add_state(parts[PART_STATE], screen);
	if (screen->page)
		return;

	char *resident = resident_line(listing->process, width);
	if (resident)
		g_ptr_array_add(parts[PART_RESIDENT], resident);
	if (answer_has_headline(answer))
		lines_add_paragraph(parts[PART_GROWTH], answer_headline(answer, listing, width),
				    width);
	if (!is_look_alone(listing->process))
		add_figures_and_graph(parts[PART_FIGURES], screen, width);
	add_step(parts[PART_STEP], answer);
	add_first_warning(parts[PART_WARNING], answer);
}

void header_fill(GPtrArray *lines, const struct screen *screen, int width, int max_lines)
{
	/* Who gets room first, and for how many lines. */
	static const int claims[][2] = {
		{ PART_WHO, 1 },      { PART_STATE, 1 },   { PART_GROWTH, 1 }, { PART_WARNING, 1 },
		{ PART_RESIDENT, 1 }, { PART_FIGURES, 1 }, { PART_GROWTH, 2 }, { PART_WHO, 2 },
		{ PART_STEP, 1 },     { PART_FIGURES, 3 },
	};
	GPtrArray *parts[PART_COUNT];
	int granted[PART_COUNT] = { 0 };

	if (!screen_listing(screen)) {
		lines_add(lines, BOLD "heapwatch" PLAIN "  %s",
			  screen->rendered ? "No process has been watched."
					   : "Taking the first snapshot.");
		return;
	}

	AUTO(answer_free)
	struct answer *answer =
		answer_new(screen_listing(screen)->process, screen_listing(screen)->labeler);
	for (int part = 0; part < PART_COUNT; part++)
		parts[part] = lines_new();
	fill_parts(parts, screen, answer, width);

	for (size_t i = 0; i < G_N_ELEMENTS(claims); i++) {
		int part = claims[i][0];
		int more = MIN(MIN(claims[i][1], (int)parts[part]->len) - granted[part], max_lines);
		granted[part] += more;
		max_lines -= more;
	}
	/* The findings get what is left, in whole sentences. */
	if (!screen->page)
		add_findings(parts[PART_FINDINGS], answer, screen_listing(screen), width,
			     MIN(max_lines, MAX_FINDING_LINES));
	granted[PART_FINDINGS] = (int)parts[PART_FINDINGS]->len;
	/* Part of a graph would mislead. */
	if (granted[PART_FIGURES] < (int)parts[PART_FIGURES]->len) {
		g_ptr_array_set_size(parts[PART_FIGURES], 0);
		add_figures(parts[PART_FIGURES], screen);
	}
	for (int part = 0; part < PART_COUNT; part++) {
		g_ptr_array_set_size(parts[part], granted[part]);
		g_ptr_array_extend_and_steal(lines, parts[part]);
	}
}
