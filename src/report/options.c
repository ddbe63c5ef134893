#include "report/options.h"

#include "snapshot/figures.h"

GPtrArray *report_moments(const struct snapshot *snapshot, size_t index,
			  const struct report_options *options)
{
	const struct process_snapshot *last = snapshot_process(snapshot, index);
	GPtrArray *moments = g_ptr_array_new();

	for (guint i = 0; options->history && i < options->history->len; i++) {
		const struct process_snapshot *earlier =
			snapshot_counterpart(options->history->pdata[i], snapshot, index);
		if (earlier && earlier->duration_ns < last->duration_ns)
			g_ptr_array_add(moments, (void *)earlier);
	}
	g_ptr_array_add(moments, (void *)last);
	return moments;
}
