#include "report/text/caveats.h"

#include "base/text.h"
#include "base/units.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "snapshot/figures.h"

void caveats_add(GPtrArray *sentences, const struct process_snapshot *process)
{
	if (coverage_is_sampled(&process->coverage))
		lines_add(sentences, "Figures are estimates, from one sample per %s.",
			  units_size((int64_t)process->coverage.sample_bytes).text);
	if (process_lost_events(process))
		lines_add(sentences, "Figures are inexact: not every event was counted.");

	/* The text report's words for estimates speak of marks that these formats lack. */
	struct process_snapshot unmarked = *process;
	unmarked.coverage.sample_bytes = 0;
	char *coverage = summary_coverage(&unmarked);
	if (coverage)
		g_ptr_array_add(sentences, coverage);

	for (guint i = 0; i < process->warnings->len; i++) {
		g_autofree char *warning = text_printable(warning_at(process->warnings, i)->text);
		lines_add(sentences, "Warning: %s", warning);
	}
}

GPtrArray *caveats_of_snapshot(const struct snapshot *snapshot)
{
	GPtrArray *sentences = lines_new();

	if (snapshot->processes->len == 1) {
		caveats_add(sentences, snapshot_process(snapshot, 0));
		return sentences;
	}
	for (guint p = 0; p < snapshot->processes->len; p++) {
		g_autofree char *name = summary_name(snapshot_process(snapshot, p));
		g_autoptr(GPtrArray) own = lines_new();
		caveats_add(own, snapshot_process(snapshot, p));
		for (guint i = 0; i < own->len; i++)
			lines_add(sentences, "%s: %s", name, (char *)own->pdata[i]);
	}
	return sentences;
}
