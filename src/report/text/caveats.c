#include "report/text/caveats.h"

#include "base/text.h"
#include "base/units.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "snapshot/figures.h"

void caveats_add(GPtrArray *sentences, const char *prefix, const struct process_snapshot *process)
{
	if (process_has_estimates(process))
		lines_add(sentences, "%sFigures are estimates, from one sample per %s%s.", prefix,
			  units_size((int64_t)process->coverage.sample_bytes).text,
			  coverage_is_paced(&process->coverage) ? " on average" : "");
	if (process_lost_events(process))
		lines_add(sentences, "%sFigures are inexact: not every event was counted.", prefix);

	/* The text report's words for estimates speak of marks that these formats lack. */
	struct process_snapshot unmarked = *process;
	unmarked.coverage.sample_bytes = unmarked.coverage.max_sample_bytes = 0;
	g_autofree char *coverage = summary_coverage(&unmarked);
	if (coverage)
		lines_add(sentences, "%s%s", prefix, coverage);

	for (guint i = 0; i < process->warnings->len; i++) {
		g_autofree char *warning = text_printable(warning_at(process->warnings, i)->text);
		lines_add(sentences, "%sWarning: %s", prefix, warning);
	}
}

GPtrArray *caveats_of_snapshot(const struct snapshot *snapshot, bool shows_holders)
{
	GPtrArray *sentences = lines_new();

	if (shows_holders)
		lines_add(sentences, "These stacks show what holds what, and not calls.");
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		g_autofree char *name = summary_name(process);
		g_autofree char *prefix = g_strconcat(name, ": ", NULL);
		if (shows_holders || coverage_has_calls(&process->coverage))
			caveats_add(sentences, snapshot->processes->len > 1 ? prefix : "", process);
		else
			lines_add(sentences, "%sIt is left out, as no calls were collected.",
				  prefix);
	}
	return sentences;
}
