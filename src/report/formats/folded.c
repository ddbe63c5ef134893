/* One line for each stack, as flame graph tools read them. */
#include "report/formats/writers.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "report/ranking.h"
#include "report/text/caveats.h"
#include "report/text/labels.h"
#include "report/text/summary.h"

/* The format has no escapes. */
static void append_frame(GString *line, const char *name)
{
	if (line->len)
		g_string_append_c(line, ';');
	size_t start = line->len;
	g_string_append(line, name);
	/* Not g_strdelimit, which makes a call for each character. */
	for (char *c = line->str + start; (c = strchr(c, ';'));)
		*c = ',';
}

/* Readers skip a line that starts with '#', and take a number after a space for a value. */
static void avoid_misreading(GString *line)
{
	char *space = strrchr(line->str, ' ');

	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
	if (*line->str == '#')
		*line->str = '_';
}

/* Returns the number of lines. */
static size_t write_process(FILE *out, const struct process_snapshot *process,
			    const struct report_options *options, const char *root)
{
	AUTO(labeler_free) struct labeler *labeler = labeler_new(process, options);
	g_autoptr(GArray) ranks = rank_stacks(process, options->sort);
	g_autoptr(GString) line = g_string_new(NULL);
	size_t lines = 0;

	for (guint i = 0; i < ranks->len; i++) {
		const struct stack_stats *stack = process_stack(process, rank_at(ranks, i)->index);
		int64_t value = metric_of_stack(options->sort, stack);
		if (!value)
			continue;

		g_autoptr(GPtrArray) labels = labels_of_stack(labeler, stack->node);
		g_string_truncate(line, 0);
		if (root)
			append_frame(line, root);
		if (!labels->len || stack->end != STACK_COMPLETE)
			append_frame(line, UNKNOWN_CALLERS);
		for (guint f = labels->len; f-- > 0;)
			append_frame(line, ((const struct label *)labels->pdata[f])->name);
		avoid_misreading(line);
		lines++;

		/* Values cannot be negative, so a change is a pair: before and after. */
		if (process->is_difference)
			fprintf(out, "%s %" PRId64 " %" PRId64 "\n", line->str, MAX(-value, 0),
				MAX(value, 0));
		else
			fprintf(out, "%s %" PRId64 "\n", line->str, value);
	}
	return lines;
}

int folded_report_write(FILE *out, const struct snapshot *snapshot,
			const struct report_options *options, struct error *err)
{
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		const char *why = metric_why_unmeasured(options->sort, process);
		if (why) /* as a clause: no capital, and no full stop */
			return error_set(err, -EINVAL,
					 "%c%.*s; choose another --sort for folded stacks",
					 g_ascii_tolower(*why), (int)strlen(why) - 2, why + 1);
	}

	g_autoptr(GPtrArray) caveats = caveats_of_snapshot(snapshot);
	for (guint i = 0; i < caveats->len; i++)
		log_notice("folded stacks: %s", (char *)caveats->pdata[i]);

	size_t lines = 0;
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		g_autofree char *root = snapshot->processes->len > 1 ? summary_name(process) : NULL;
		lines += write_process(out, process, options, root);
	}
	if (!lines)
		log_notice("folded stacks: there are none, as every stack's %s figure is 0; --sort "
			   "chooses another",
			   metric_name(options->sort));
	return 0;
}
