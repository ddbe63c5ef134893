/* One line for each stack, as flame graph tools read them. */
#include "report/formats/writers.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "report/formats/holder_stacks.h"
#include "report/look_facts.h"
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

/* Every file has a <module>, and what a Python function allocates differs from line to line. */
static void append_label(GString *line, const struct label *label)
{
	g_autofree char *placed = location_is_interpreted(label->location) && label->source
					  ? g_strdup_printf("%s (%s)", label->name, label->source)
					  : NULL;

	append_frame(line, placed ?: label->name);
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

struct folded_writer {
	FILE *out;
	const struct process_snapshot *process;
	const char *root; /* or NULL */
	GString *line;
	size_t lines;
};

static void start_line(struct folded_writer *writer)
{
	g_string_truncate(writer->line, 0);
	if (writer->root)
		append_frame(writer->line, writer->root);
}

static void finish_line(struct folded_writer *writer, int64_t value)
{
	avoid_misreading(writer->line);
	writer->lines++;

	/* Values cannot be negative, so a change is a pair: before and after. */
	if (writer->process->is_difference)
		fprintf(writer->out, "%s %" PRId64 " %" PRId64 "\n", writer->line->str,
			MAX(-value, 0), MAX(value, 0));
	else
		fprintf(writer->out, "%s %" PRId64 "\n", writer->line->str, value);
}

static void write_calls(struct folded_writer *writer, const struct report_options *options)
{
	const struct process_snapshot *process = writer->process;
	AUTO(labeler_free) struct labeler *labeler = labeler_new(process, options);
	g_autoptr(GArray) ranks = rank_stacks(process, options->sort);

	for (guint i = 0; i < ranks->len; i++) {
		const struct stack_stats *stack = process_stack(process, rank_at(ranks, i)->index);
		int64_t value = metric_of_stack(options->sort, stack);
		if (!value)
			continue;

		g_autoptr(GPtrArray) labels = labels_of_stack(labeler, stack->node);
		start_line(writer);
		if (!labels->len || stack->end != STACK_COMPLETE)
			append_frame(writer->line, UNKNOWN_CALLERS);
		for (guint f = labels->len; f-- > 0;)
			append_label(writer->line, labels->pdata[f]);
		finish_line(writer, value);
	}
}

static void write_holder_stack(const struct holder_stack *stack, void *context)
{
	struct folded_writer *writer = context;

	if (!stack->bytes)
		return;
	start_line(writer);
	FOR_EACH_POINTER(const char, name, stack->names)
		append_frame(writer->line, name);
	finish_line(writer, stack->bytes);
}

int folded_report_write(FILE *out, const struct snapshot *snapshot,
			const struct report_options *options, struct error *err)
{
	bool shows_holders = all_are_looks_alone(snapshot);
	int rc = shows_holders ? holder_stacks_check(snapshot, options->sort, err) : 0;
	if (rc < 0)
		return rc;

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		const char *why = metric_why_unmeasured(options->sort, process);
		if (why && !is_look_alone(process)) /* as a clause: no capital, and no full stop */
			return error_set(err, -EINVAL,
					 "%c%.*s; choose another --sort for folded stacks",
					 g_ascii_tolower(*why), (int)strlen(why) - 2, why + 1);
	}

	g_autoptr(GPtrArray) caveats = caveats_of_snapshot(snapshot, shows_holders);
	for (guint i = 0; i < caveats->len; i++)
		log_notice("folded stacks: %s", (char *)caveats->pdata[i]);

	g_autoptr(GString) line = g_string_new(NULL);
	struct folded_writer writer = { out, .line = line };
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		g_autofree char *root = snapshot->processes->len > 1 ? summary_name(process) : NULL;
		writer.process = process;
		writer.root = root;
		if (shows_holders)
			holder_stacks_each(process, options->sort, write_holder_stack, &writer);
		else
			write_calls(&writer, options);
	}
	if (!writer.lines)
		log_notice("folded stacks: there are none, as every stack's %s figure is 0; --sort "
			   "chooses another",
			   metric_name(options->sort));
	return 0;
}
