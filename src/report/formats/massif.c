/* Massif's format, for ms_print and massif-visualizer. */
#include "report/formats/writers.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/caveats.h"
#include "report/text/labels.h"
#include "report/text/styled.h"
#include "report/text/summary.h"

/* Branches under this share of the heap are added together, as Massif does with its own. */
#define THRESHOLD_PERCENT 0.1

struct massif_moment {
	uint64_t time_ns;
	int64_t bytes;
	const struct process_snapshot *detail; /* or NULL, for a point of the timeline */
	enum metric metric;
};

/* A stack, followed outwards as far as one of its frames. */
struct frame_cursor {
	uint32_t node; /* NO_NODE after the last */
	uint32_t symbol;
	int64_t bytes;
};

/* The stacks that have one frame in common. */
struct massif_branch {
	const struct label *label;
	int64_t bytes;
	GArray *callers; /* struct frame_cursor */
};

struct massif_writer {
	FILE *out;
	const struct process_snapshot *process; /* the latest, which has every node */
	struct labeler *labeler;
	double threshold_bytes;
};

/* Readers drop whatever follows a '#'. */
static void put_line(FILE *out, const char *start, const char *untrusted)
{
	g_autofree char *text = text_printable(untrusted);
	fprintf(out, "%s%s\n", start, g_strdelimit(text, "#", '_'));
}

static const struct label *label_at(const struct massif_writer *writer, struct frame_cursor cursor)
{
	return label_of_symbol(writer->labeler,
			       process_node(writer->process, cursor.node)->location, cursor.symbol);
}

static struct frame_cursor caller_of(const struct massif_writer *writer, struct frame_cursor cursor)
{
	const struct stack_node *node = process_node(writer->process, cursor.node);

	if (++cursor.symbol < process_location(writer->process, node->location)->symbol_count)
		return cursor;
	return (struct frame_cursor){ node->caller, 0, cursor.bytes };
}

/* Wrappers count as part of the allocator, unless a stack has nothing else. So do the libraries
 * that a script calls. */
static struct frame_cursor past_wrappers(const struct massif_writer *writer,
					 struct frame_cursor first)
{
	uint32_t script = labeler_script_node(writer->labeler, first.node);
	struct frame_cursor cursor = { script == NO_NODE ? first.node : script, 0, first.bytes };

	while (cursor.node != NO_NODE && label_at(writer, cursor)->folded)
		cursor = caller_of(writer, cursor);
	return cursor.node == NO_NODE ? first : cursor;
}

static void branch_free(void *data)
{
	g_array_unref(((struct massif_branch *)data)->callers);
	g_free(data);
}

static int largest_first(const void *left, const void *right)
{
	const struct massif_branch *const *a = left, *const *b = right;
	return COMPARE((*b)->bytes, (*a)->bytes);
}

static GPtrArray *split(const struct massif_writer *writer, const GArray *cursors)
{
	g_autoptr(GHashTable) by_label = g_hash_table_new(NULL, NULL);
	GPtrArray *branches = g_ptr_array_new_with_free_func(branch_free);
	struct massif_branch *branch = NULL;

	for (guint i = 0; i < cursors->len; i++) {
		struct frame_cursor cursor = g_array_index(cursors, struct frame_cursor, i);
		const struct label *label = label_at(writer, cursor);
		if (!branch || branch->label != label)
			branch = g_hash_table_lookup(by_label, label);
		if (!branch) {
			branch = NEW(struct massif_branch, label, 0, ARRAY_OF(cursor));
			g_hash_table_insert(by_label, (void *)label, branch);
			g_ptr_array_add(branches, branch);
		}
		branch->bytes += cursor.bytes;
		cursor = caller_of(writer, cursor);
		if (cursor.node != NO_NODE)
			g_array_append_val(branch->callers, cursor);
	}
	g_ptr_array_sort(branches, largest_first);
	return branches;
}

static void write_node(FILE *out, int depth, guint children, int64_t bytes, const char *text)
{
	fprintf(out, "%*sn%u: %" PRId64, depth, "", children, bytes);
	put_line(out, " ", text);
}

static char *describe(const struct label *label)
{
	const char *name = label->symbol->function ? label->name : "???";

	return g_strdup_printf("0x%" PRIX64 ": %s (%s%s)", label->location->offset, name,
			       label->source ? "" : "in ",
			       label->source ?: label->location->module->path);
}

/* The caller writes `more_children` after these. */
static void write_tree(const struct massif_writer *writer, int depth, int64_t bytes,
		       const char *text, const GArray *cursors, guint more_children)
{
	g_autoptr(GPtrArray) branches = split(writer, cursors);
	guint small = 0;
	int64_t small_bytes = 0;

	FOR_EACH_POINTER(const struct massif_branch, branch, branches) {
		if ((double)branch->bytes < writer->threshold_bytes) {
			small++;
			small_bytes += branch->bytes;
		}
	}
	write_node(writer->out, depth, branches->len - small + !!small + more_children, bytes,
		   text);

	for (guint i = 0; i < branches->len - small; i++) {
		const struct massif_branch *branch = branches->pdata[i];
		g_autofree char *frame = describe(branch->label);
		write_tree(writer, depth + 1, branch->bytes, frame, branch->callers, 0);
	}
	if (small) {
		g_autofree char *rest =
			g_strdup_printf("in %u %s below massif's threshold (%.2f%%)", small,
					small > 1 ? "places, all" : "place,", THRESHOLD_PERCENT);
		write_node(writer->out, depth + 1, 0, small_bytes, rest);
	}
}

static void write_detail(struct massif_writer *writer, const struct massif_moment *moment)
{
	g_autoptr(GArray) cursors = ARRAY_OF(struct frame_cursor);
	int64_t unplaced_bytes = moment->bytes;
	bool has_unplaced = process_is_filtered(moment->detail);

	FOR_EACH(const struct stack_stats, stack, moment->detail->stacks) {
		struct frame_cursor cursor = { stack->node, 0,
					       metric_of_stack(moment->metric, stack) };
		has_unplaced |= cursor.bytes && cursor.node == NO_NODE;
		if (!cursor.bytes || cursor.node == NO_NODE)
			continue;
		cursor = past_wrappers(writer, cursor);
		g_array_append_val(cursors, cursor);
		unplaced_bytes -= cursor.bytes;
	}
	has_unplaced &= unplaced_bytes > 0;

	writer->threshold_bytes = (double)moment->bytes * THRESHOLD_PERCENT / 100;
	write_tree(writer, 0, moment->bytes,
		   "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.", cursors,
		   has_unplaced);
	if (has_unplaced)
		write_node(writer->out, 1, 0, unplaced_bytes,
			   "0x0: (stack unknown or filtered out)");
}

static void write_moment(struct massif_writer *writer, guint number,
			 const struct massif_moment *moment)
{
	const char *tree = moment->metric == METRIC_PEAK ? "peak" : "detailed";

	fprintf(writer->out,
		"#-----------\nsnapshot=%u\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRId64
		"\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
		number, (uint64_t)(moment->time_ns / NS_PER_MS), moment->bytes,
		moment->detail ? tree : "empty");
	if (moment->detail)
		write_detail(writer, moment);
}

/* The peak's own time is not recorded, so it goes beside the fullest moment. */
static void add_peak(GArray *moments, const struct process_snapshot *process)
{
	const struct massif_moment *first = (void *)moments->data, *fullest = first;

	FOR_EACH(const struct massif_moment, moment, moments) {
		if (moment->bytes > fullest->bytes)
			fullest = moment;
	}
	struct massif_moment peak = { fullest->time_ns, process->totals.peak_bytes, process,
				      METRIC_PEAK };
	g_array_insert_val(moments, fullest - first, peak);
}

static int earliest_first(const void *left, const void *right)
{
	const struct massif_moment *a = left, *b = right;
	return COMPARE(a->time_ns, b->time_ns);
}

static GArray *list_moments(const struct process_snapshot *process, const GPtrArray *details)
{
	GArray *moments = ARRAY_OF(struct massif_moment);

	FOR_EACH(const struct timeline_point, point, process->timeline) {
		struct massif_moment moment = { .time_ns = point->time_ns,
						.bytes = point->live_bytes };
		if (point->time_ns < process->duration_ns)
			g_array_append_val(moments, moment);
	}
	FOR_EACH_POINTER(const struct process_snapshot, detail, details) {
		struct massif_moment moment = { detail->duration_ns, detail->totals.live_bytes,
						detail, METRIC_LIVE };
		g_array_append_val(moments, moment);
	}
	g_array_sort(moments, earliest_first);
	add_peak(moments, process);
	return moments;
}

static void write_header(FILE *out, const struct process_snapshot *process, guint process_count)
{
	g_autoptr(GPtrArray) sentences = lines_new();
	g_autofree char *name = summary_name(process);

	lines_add(sentences, "heapwatch " HEAPWATCH_VERSION ", %s.", name);
	if (process_count > 1) {
		lines_add(sentences,
			  "A Massif file holds one process: this is %s, which has the highest peak "
			  "of %u. -p picks another from a capture, and recording with --merge adds "
			  "them together.",
			  name, process_count);
		log_notice("%s", (char *)sentences->pdata[1]);
	}
	caveats_add(sentences, "", process);
	g_ptr_array_add(sentences, NULL);

	g_autofree char *description = g_strjoinv(" ", (char **)sentences->pdata);
	g_autofree char *command = process->cmdline ? g_strjoinv(" ", process->cmdline) : NULL;
	put_line(out, "desc: ", description);
	put_line(out, "cmd: ", command && *command ? command : name);
	fputs("time_unit: ms\n", out);
}

int massif_report_write(FILE *out, const struct snapshot *snapshot,
			const struct report_options *options, struct error *err)
{
	if (!snapshot->processes->len)
		return error_set(err, -ENODATA,
				 "no process has been watched, and a Massif file needs one");

	g_autoptr(GArray) ranks = rank_processes(snapshot, METRIC_PEAK);
	guint first = 0;
	while (first < ranks->len &&
	       is_look_alone(snapshot_process(snapshot, rank_at(ranks, first)->index)))
		first++;
	if (first == ranks->len)
		return error_set(
			err, -EINVAL,
			"Massif's format holds calls over time, and none were collected; for a "
			"look choose html, pprof, folded, json or text");

	size_t index = rank_at(ranks, first)->index;
	const struct process_snapshot *process = snapshot_process(snapshot, index);
	if (process->is_difference)
		return error_set(err, -EINVAL,
				 "Massif's format cannot hold a comparison; choose html, pprof, "
				 "folded, json or text");

	AUTO(labeler_free) struct labeler *labeler = labeler_new(process, options);
	struct massif_writer writer = { out, process, labeler, 0 };
	g_autoptr(GPtrArray) details = report_moments(snapshot, index, options);
	g_autoptr(GArray) moments = list_moments(process, details);

	write_header(out, process, snapshot->processes->len);
	for (guint i = 0; i < moments->len; i++)
		write_moment(&writer, i, &g_array_index(moments, struct massif_moment, i));
	return 0;
}
