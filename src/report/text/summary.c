#include "report/text/summary.h"

#include <math.h>

#include "base/text.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "snapshot/cost.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"

char *summary_name(const struct process_snapshot *process)
{
	g_autofree char *comm = text_printable(process->comm ?: "?");

	if (process->process_count > 1)
		return g_strdup_printf("%s (%u and %u more)", comm, process->pid,
				       process->process_count - 1);
	/* A core that is cut before its notes has no pid. */
	return process->pid ? g_strdup_printf("%s (%u)", comm, process->pid) : MOVE(comm);
}

static char *allocator_or(const struct process_snapshot *process, const char *lack)
{
	bool has_one = process->allocator && !g_str_equal(process->allocator, "none");
	return text_printable(has_one ? process->allocator : lack);
}

static char *signal_name(int number)
{
	const char *abbreviation = number > 0 ? sigabbrev_np(number) : NULL;

	if (abbreviation)
		return g_strconcat("SIG", abbreviation, NULL);
	return number > 0 ? g_strdup_printf("signal %d", number) : g_strdup("a signal");
}

char *summary_state(const struct process_snapshot *process)
{
	struct process_end end = process->end;

	if (end.reason == END_EXITED && end.status >= 0)
		return g_strdup_printf("exit %d", end.status);
	if (end.reason == END_SIGNAL)
		return signal_name(end.status);
	return g_strdup(end.reason == END_OOM ? ALERT "oom" PLAIN : end_reason_name(end.reason));
}

static char *describe_losses(int64_t dropped, int64_t uncertain_blocks)
{
	if (dropped)
		return g_strdup_printf(ALERT "inexact: %s event%s dropped" PLAIN,
				       units_count(dropped).text, plural(dropped));
	return g_strdup(uncertain_blocks ? ALERT "inexact" PLAIN : "nothing dropped");
}

bool summary_cost_is_high(const struct process_snapshot *process)
{
	return cost_exceeds(process->estimated_slowdown, process->probe_cores, COST_HIGH_SLOWDOWN);
}

char *summary_slowdown(const struct process_snapshot *process)
{
	double slowdown = process->estimated_slowdown;
	const char *style = summary_cost_is_high(process) ? CAUTION : "";

	if (!isfinite(slowdown) || process->probe_cores < COST_FLOOR_CORES)
		return NULL;
	if (slowdown < 0.01)
		return g_strdup("slowdown <1%");
	if (slowdown <= 1)
		return g_strdup_printf("%sslowdown ~%.0f%%" PLAIN, style, slowdown * 100);
	/* The estimate leaves out what traps do to caches, which is most of so high a cost. */
	if (slowdown < 2)
		return g_strdup_printf("%sslowdown at least %.0f%%" PLAIN, style,
				       floor(slowdown * 100));
	return g_strdup_printf("%sslowdown at least %.0fx" PLAIN, style, floor(slowdown + 1));
}

static char *header_with(const struct process_snapshot *process, bool is_terse)
{
	g_autofree char *name = summary_name(process);
	g_autofree char *allocator = allocator_or(process, "no allocator");
	g_autofree char *losses =
		describe_losses(process_dropped_events(process), process->quality.uncertain_blocks);
	g_autofree char *slowdown = summary_slowdown(process);
	GString *line = g_string_new(NULL);

	g_string_printf(line, BOLD "%s" PLAIN "  %s  %s  watched %s", name, allocator,
			mode_name(coverage_mode(&process->coverage)),
			units_time(process->duration_ns).text);
	if (isfinite(process->probe_cores) && !(is_terse && slowdown))
		g_string_append_printf(line, "  %s %s of a core", is_terse ? "cost" : "probes took",
				       units_percent(process->probe_cores).text);
	if (slowdown)
		g_string_append_printf(line, "  %s", slowdown);
	g_string_append_printf(line, "  %s", losses);
	return g_string_free(line, FALSE);
}

static char *header_of_look(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	g_autofree char *name = summary_name(process);
	g_autofree char *allocator = allocator_or(process, "allocator unknown");
	GString *line = g_string_new(NULL);

	g_string_printf(line, BOLD "%s" PLAIN "  %s", name, allocator);
	if (!look)
		return g_string_free(g_string_append(line, "  no look"), FALSE);
	if (look->is_core)
		return g_string_free(g_string_append(line, "  core file"), FALSE);
	if (look->looks > 1 && !process->is_comparison)
		g_string_append_printf(line, "  %u looks in %s", look->looks,
				       units_time(look_span_ns(look)).text);
	else
		g_string_append_printf(line, "  one look, in %s", units_time(look->took_ns).text);
	if (look->stopped)
		g_string_append_printf(line, "  stopped for %s", units_time(look->held_ns).text);
	else
		g_string_append(line, "  not stopped");
	return g_string_free(line, FALSE);
}

char *summary_header(const struct process_snapshot *process, int width)
{
	if (is_look_alone(process))
		return header_of_look(process);

	g_autofree char *whole = header_with(process, false);
	return styled_width(whole) <= width ? MOVE(whole) : header_with(process, true);
}

char *summary_ending(const struct process_snapshot *process)
{
	static const char *const endings[] = {
		[END_EXITED] = "The process exited.",
		[END_OOM] = ALERT "The kernel killed the process: out of memory." PLAIN,
		[END_EXEC] = "The process went on to exec another program.",
		[END_DETACHED] = "Detached; the process was still running.",
		[END_BUDGET] = CAUTION "Detached early: the slowdown was over the budget." PLAIN,
	};
	struct process_end end = process->end;
	g_autofree char *signal = signal_name(end.status);

	if (end.reason == END_DETACHED && is_look_alone(process))
		return NULL;
	if (end.reason == END_EXITED && end.status >= 0)
		return g_strdup_printf("The process exited with status %d.", end.status);
	if (end.reason == END_SIGNAL)
		return g_strdup_printf(CAUTION "The process was killed by %s." PLAIN, signal);
	return g_strdup(endings[end.reason]);
}

char *summary_coverage(const struct process_snapshot *process)
{
	const struct coverage *coverage = &process->coverage;
	g_autoptr(GString) text = g_string_new(NULL);

	if (is_look_alone(process)) {
		if (!process->is_difference || !process->look || !look_has_growth(process->look))
			return NULL;
		return g_strdup(process->is_comparison ? "Growth is the change from the base."
						       : "Growth is the change since the mark.");
	}
	if (process->is_comparison)
		g_string_append(text, "Figures are changes from the base run. ");
	else if (process->is_difference)
		g_string_append_printf(text, "Figures are changes since %s into the run. ",
				       units_time(process->since_ns).text);
	if (process_has_estimates(process))
		g_string_append_printf(text, "Figures with ~ are estimates%s. ",
				       process_shows_errors(process) ? "; +- is one standard error"
								     : "");
	if (coverage->min_size_bytes)
		g_string_append_printf(text, "Blocks under %s are not tracked. ",
				       units_size((int64_t)coverage->min_size_bytes).text);
	if (coverage->max_size_bytes != UINT64_MAX)
		g_string_append_printf(text, "Blocks over %s are not tracked. ",
				       units_size((int64_t)coverage->max_size_bytes).text);
	if (coverage->older_than_ns)
		g_string_append_printf(text, "Only blocks at least %s old count as live. ",
				       units_time(coverage->older_than_ns).text);
	return text->len ? g_strdup(g_strchomp(text->str)) : NULL;
}

char *summary_warning(const char *who, const char *warning)
{
	g_autofree char *printable = text_printable(warning);
	return g_strdup_printf(CAUTION "Warning%s:" PLAIN " %s", who, printable);
}

char *summary_heap(const struct process_snapshot *process)
{
	const struct usage *totals = &process->totals;
	bool is_late = !process->coverage.from_start && !process->is_difference;
	GString *line = g_string_new(NULL);

	g_string_printf(line, "%s " BOLD "%s" PLAIN,
			is_late ? BOLD "Allocated since the attach:" PLAIN "  live" : "Live heap ",
			amount_bytes(process, totals->live_bytes).text);
	if (process_shows_errors(process) && process->live_bytes_error != NOT_MEASURED &&
	    (process->live_bytes_error || totals->live_bytes))
		g_string_append_printf(line, " +-%s", units_size(process->live_bytes_error).text);
	g_string_append_printf(line, " in %s block%s   peak %s   ",
			       amount_count(process, totals->live_blocks).text,
			       plural(totals->live_blocks),
			       amount_bytes(process, totals->peak_bytes).text);
	if (!is_late)
		g_string_append_printf(line, "allocated %s in ",
				       amount_bytes(process, totals->alloc_bytes).text);
	g_string_append_printf(line, "%s call%s", amount_count(process, totals->allocs).text,
			       plural(totals->allocs));
	return g_string_free(line, FALSE);
}

int64_t anonymous_mapped_bytes(const struct process_snapshot *process)
{
	int64_t bytes = process_private_mapped_bytes(process);

	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		if (mapping_kind_is_private(mapping->kind) &&
		    mapping->resident_bytes != NOT_MEASURED)
			bytes -= mapping->live_bytes - mapping->resident_bytes;
	}
	return bytes;
}

int64_t unexplained_bytes(const struct process_snapshot *process)
{
	if (process->end.reason == END_EXITED || process->end.reason == END_EXEC)
		return NOT_MEASURED;
	return figure_subtract(process_anon_change(process),
			       process->totals.live_bytes + anonymous_mapped_bytes(process));
}

char *summary_of_all(const struct snapshot *snapshot)
{
	guint count = snapshot->processes->len, running = 0, growing = 0, leaking = 0;
	int64_t live_bytes = 0, rss_bytes = 0, dropped = 0, uncertain_blocks = 0;
	const struct process_snapshot *collected = NULL;

	if (!count)
		return g_strdup(CAUTION "No process has been watched, so there is nothing to "
					"report." PLAIN);
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		running += process->end.reason == END_RUNNING;
		growing += growth_shown_for(process) > 0;
		leaking += process_leaked_bytes(process) > 0;
		if (!is_look_alone(process)) {
			live_bytes += process->totals.live_bytes;
			collected = collected ?: process;
		} else if (process->look) {
			rss_bytes = bounded_sum(rss_bytes, process->look->rss_bytes);
		}
		dropped += process_dropped_events(process);
		uncertain_blocks += process->quality.uncertain_blocks;
	}

	g_autofree char *losses = describe_losses(dropped, uncertain_blocks);
	GString *line = g_string_new(NULL);
	g_string_printf(line, BOLD "%u processes" PLAIN, count);
	if (running)
		g_string_append_printf(line, "  %u running", running);
	if (leaking)
		g_string_append_printf(line, "  " ALERT "%u leaking" PLAIN, leaking);
	if (growing)
		g_string_append_printf(line, "  " ALERT "%u growing" PLAIN, growing);
	if (collected)
		g_string_append_printf(line, "  %s live in all  %s",
				       amount_bytes(collected, live_bytes).text, losses);
	else
		g_string_append_printf(line, "  %s resident in all (" SHARED_PAGES_CAVEAT ")",
				       units_size(rss_bytes).text);
	return g_string_free(line, FALSE);
}
