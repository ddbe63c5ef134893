#include "report/views/findings.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/leak_text.h"
#include "report/text/look_findings.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "report/views/next_step.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"

#define MAX_HOLDER_WIDTH 60
#define NOTABLE_BYTES (2 << 20)
#define YEAR_NS (NS_PER_S * 3600 * 24 * 365)

static const char *likely_cause(const struct process_snapshot *process, int64_t gap_bytes)
{
	const struct coverage *coverage = &process->coverage;
	const struct usage *totals = &process->totals;

	if (process_lost_events(process))
		return "events were lost, so some blocks are missing here";
	if (coverage_limits_sizes(coverage) || coverage->older_than_ns)
		return "that includes the blocks left out by size or age";
	if (unexplained_bytes(process) == NOT_MEASURED)
		return "look to mappings removed before the end, thread stacks, or an "
		       "allocator that is not probed";
	if (totals->live_blocks * TYPICAL_BLOCK_OVERHEAD_BYTES > gap_bytes / 2)
		return "so many small blocks cost about that in the allocator's headers and "
		       "rounding";
	return "look to the allocator's caches, thread stacks, older memory first touched now, or "
	       "an allocator that is not probed";
}

static const struct stack_stats *largest_replacing(const struct process_snapshot *process)
{
	const struct stack_stats *largest = NULL;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->trend.verdict == VERDICT_REPLACING &&
		    (!largest || stack->usage.live_bytes > largest->usage.live_bytes))
			largest = stack;
	}
	return largest;
}

/* Each thread's arena can keep as much as the heap has lost since its peak. */
static bool may_be_kept(const struct process_snapshot *process, int64_t bytes)
{
	const struct usage *totals = &process->totals;
	double lost = (double)bounded_rest(totals->peak_bytes, totals->live_bytes);
	double freed = (double)bounded_rest(totals->alloc_bytes, totals->live_bytes);

	return MAX(lost, MIN(lost * process->threads->len, freed)) > (double)bytes / 2;
}

/* Only a look can measure it. */
static void add_kept(GPtrArray *sentences, int64_t bytes)
{
	lines_add(sentences,
		  CAUTION
		  "About %s is probably free but kept" PLAIN " by the allocator. On the running "
		  "process, heapwatch inspect tells how much malloc_trim or its like would return.",
		  units_size(bytes).text);
}

static void add_excess(GPtrArray *sentences, const struct answer *answer,
		       const struct listing *listing, int64_t excess_bytes)
{
	const struct process_snapshot *process = answer->process;
	const struct stack_stats *cache = largest_replacing(process);
	int64_t mapped = anonymous_mapped_bytes(process), outside_heap = mapped - excess_bytes;

	if (cache && cache->usage.live_bytes > excess_bytes / 10) {
		g_autofree char *name = stack_name(answer, cache, listing);
		lines_add(sentences,
			  "Not growth: %s, which replaces older blocks as a full cache does.",
			  name);
	} else if (look_explains_memory(process) || process_has_growing_mappings(process)) {
		return;
	} else if (outside_heap > NOTABLE_BYTES && may_be_kept(process, outside_heap)) {
		add_kept(sentences, outside_heap);
	} else if (outside_heap > MAX(NOTABLE_BYTES, process->totals.live_bytes / 4)) {
		lines_add(sentences,
			  CAUTION "%s of the rise is outside the heap." PLAIN
				  " It may or may not lie in the %s that is mapped, since pages "
				  "take no memory until they are touched.",
			  units_size(outside_heap).text, units_size(mapped).text);
	} else if (mapped > excess_bytes / 2) {
		lines_add(sentences, "More is mapped than is in memory: pages take none until they "
				     "are touched.");
	} else if (process->totals.live_bytes > excess_bytes / 2 && !answer->doubtful) {
		lines_add(sentences, "Not all of the live heap is new memory: %s.",
			  process->coverage.from_start && !process->is_difference
				  ? "pages take none until they are touched"
				  : "its blocks reuse freed memory, or are not yet touched");
	}
}

/* Memory was last read before the program cleaned up, so only the peak can be held against it.
 * Small blocks can cost their own size again in the allocator. */
static void add_unexplained_after_exit(GPtrArray *sentences, const struct process_snapshot *process)
{
	int64_t peak = process->totals.peak_bytes;
	int64_t gap = figure_subtract(process_anon_change(process),
				      peak + anonymous_mapped_bytes(process));

	if (gap == NOT_MEASURED || process->is_difference || gap < MAX(NOTABLE_BYTES, peak))
		return;
	lines_add(sentences,
		  CAUTION "At least %s is unexplained," PLAIN " even by the heap's peak: %s.",
		  units_size(gap).text, likely_cause(process, gap));
}

static void add_unexplained(GPtrArray *sentences, const struct answer *answer,
			    const struct listing *listing)
{
	const struct process_snapshot *process = answer->process;
	int64_t gap = unexplained_bytes(process);
	int64_t tracked = process->totals.live_bytes + anonymous_mapped_bytes(process);
	int64_t error = MAX(process->live_bytes_error, 0);

	if ((process->end.reason == END_EXITED || process->end.reason == END_EXEC) &&
	    !look_explains_memory(process))
		add_unexplained_after_exit(sentences, process);
	if (gap == NOT_MEASURED || ABS(gap) < MAX(NOTABLE_BYTES, MAX(ABS(tracked) / 4, 3 * error)))
		return;
	if (gap < 0)
		add_excess(sentences, answer, listing, -gap);
	else if (look_explains_memory(process))
		return;
	else if (may_be_kept(process, gap) && !process_lost_events(process))
		add_kept(sentences, gap);
	else
		lines_add(sentences, CAUTION "%s is unexplained:" PLAIN " %s.",
			  units_size(gap).text, likely_cause(process, gap));
}

static void add_fragmentation(GPtrArray *sentences, const struct process_snapshot *process)
{
	int64_t pinned = process->memory.pinned_page_bytes, live = process->totals.live_bytes;

	if (pinned == NOT_MEASURED || process->is_difference || process->coverage.older_than_ns ||
	    pinned < 2 * live + NOTABLE_BYTES || look_explains_memory(process))
		return;
	lines_add(sentences,
		  CAUTION "Fragmentation:" PLAIN " %s of live blocks keep %s of pages in use%s.",
		  units_size(live).text, units_size(pinned).text,
		  process->coverage.from_start ? "" : ", which older blocks may share");
}

static void add_limit(GPtrArray *sentences, const struct process_snapshot *process)
{
	const struct memory *memory = &process->memory;
	int64_t limit = memory->cgroup_limit_bytes, used = memory->cgroup_used_bytes;
	int64_t left_ns = process_time_left_ns(process);

	if (limit == NOT_MEASURED || used == NOT_MEASURED)
		return;
	if (left_ns != NOT_MEASURED && (uint64_t)left_ns < YEAR_NS)
		lines_add(sentences,
			  ALERT "About %s left" PLAIN
				" until the cgroup's limit of %s: %s is used, and memory grows %s.",
			  units_time(left_ns).text, units_size(limit).text, units_size(used).text,
			  amount_rate(memory->anon_trend.bytes_per_hour).text);
	else if (process->end.reason == END_OOM || used > limit / 2)
		lines_add(sentences, "Its cgroup was using %s of a limit of %s.",
			  units_size(used).text, units_size(limit).text);
}

/* A function, and what the stacks that it titles held at the peak. */
struct holder {
	const struct label *label;
	int64_t bytes;
};

static int larger_first(const void *left, const void *right)
{
	const struct holder *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes) ?: strcmp(a->label->name, b->label->name);
}

/* struct holder, the largest first. Nameless frames count towards their nearest named caller. */
static GList *find_peak_holders(const struct answer *answer)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);

	FOR_EACH(const struct stack_stats, stack, answer->process->stacks) {
		if (!stack->usage.peak_bytes)
			continue;
		const struct label *label = label_of_named_caller(answer->labeler, stack->node)
						    ?: label_of_stack(answer->labeler, stack->node);
		struct holder *holder = g_hash_table_lookup(by_name, label->name);
		if (!holder) {
			holder = NEW(struct holder, label, 0);
			g_hash_table_insert(by_name, (void *)label->name, holder);
		}
		holder->bytes += stack->usage.peak_bytes;
	}
	return g_list_sort(g_hash_table_get_values(by_name), larger_first);
}

/* What is left after a program has cleaned up says little about why it needed its memory. */
static void add_peak(GPtrArray *sentences, const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	if (!was_given_back(process, &process->totals))
		return;

	GList *holders = find_peak_holders(answer);
	g_autoptr(GString) text = g_string_new(NULL);
	double notable_bytes = NOTABLE_SHARE_OF_PEAK * (double)process->totals.peak_bytes;
	guint named = 0;
	for (const GList *each = holders; each && named < MAX_CAUSES_NAMED; each = each->next) {
		const struct holder *holder = each->data;
		if (named && (double)holder->bytes < notable_bytes)
			break;
		g_autofree char *name =
			label_show(answer->labeler, holder->label, MAX_HOLDER_WIDTH);
		g_string_append_printf(text, "%s " BOLD "%s" PLAIN ", %s", named++ ? ";" : "", name,
				       amount_bytes(process, holder->bytes).text);
	}
	if (named)
		lines_add(sentences, "Largest at the peak:%s.", text->str);
	g_list_free_full(holders, g_free);
}

/* NULL if nothing has leaked. */
static char *list_leaks(const struct answer *answer, const struct listing *listing)
{
	const struct process_snapshot *process = answer->process;
	g_autoptr(GArray) ranks = rank_leaks(process);
	g_autoptr(GString) text = g_string_new(NULL);
	int64_t count = 0;

	/* A leak is ranked by its bytes, and then its blocks. */
	FOR_EACH(const struct rank, rank, ranks) {
		if (!rank->by[1] || count++ >= MAX_CAUSES_NAMED)
			continue;
		g_autofree char *name =
			stack_name(answer, process_stack(process, rank->index), listing);
		g_string_append_printf(text, "%s %s, %s", count > 1 ? ";" : "Leaked from", name,
				       units_size(rank->by[0]).text);
	}
	if (count > MAX_CAUSES_NAMED)
		g_string_append_printf(text, "; %s more",
				       units_count(count - MAX_CAUSES_NAMED).text);
	return count ? g_strconcat(text->str, ".", NULL) : NULL;
}

static void add_leaks(GPtrArray *sentences, const struct answer *answer,
		      const struct listing *listing)
{
	if (!process_was_scanned(answer->process))
		return;

	int after_total = (int)sentences->len + 1;
	char *places = list_leaks(answer, listing);
	leak_text_add_findings(sentences, answer->process);
	if (places)
		g_ptr_array_insert(sentences, after_total, places);
}

void findings_add(GPtrArray *sentences, const struct answer *answer, const struct listing *listing)
{
	const struct process_snapshot *process = answer->process;

	add_leaks(sentences, answer, listing);
	add_limit(sentences, process);
	if (!is_look_alone(process)) {
		add_peak(sentences, answer);
		add_unexplained(sentences, answer, listing);
		add_fragmentation(sentences, process);
	}
	if (process->look)
		look_findings_add(sentences, process);
}

static void add_answer(GPtrArray *lines, const struct answer *answer, const struct listing *listing,
		       int width)
{
	const struct process_snapshot *process = answer->process;
	g_autoptr(GPtrArray) sentences = lines_new();

	lines_add_paragraph(lines, resident_line(process, 2 * width), width);
	if (answer_has_headline(answer))
		g_ptr_array_add(sentences, answer_headline(answer, listing, 2 * width));
	answer_add_details(sentences, answer, listing, 2 * width);
	findings_add(sentences, answer, listing);
	FOR_EACH_POINTER(const char, sentence, sentences)
		lines_wrap(lines, sentence, width, 2);
	lines_add_paragraph(lines, answer_next_step(answer), width);
	if (process_has_verdicts(process) && process->trend_window_ns)
		lines_add(lines, DIM "Trends cover the last %s of %s.",
			  units_time(process->trend_window_ns).text,
			  units_time(process->duration_ns).text);
}

void findings_add_opening(GPtrArray *lines, const struct answer *answer,
			  const struct listing *listing, int width)
{
	const struct process_snapshot *process = answer->process;

	lines_add_paragraph(lines, summary_header(process, width), width);
	lines_add_paragraph(lines, summary_ending(process), width);
	lines_add_paragraph(lines, summary_coverage(process), width);
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (!answer_settles(answer, warning))
			lines_add_paragraph(lines, summary_warning("", warning->text), width);
	}
	lines_add_gap(lines);
	add_answer(lines, answer, listing, width);
}

void findings_add_totals(GPtrArray *lines, const struct process_snapshot *process, int width)
{
	if (is_look_alone(process))
		return;
	lines_add_gap(lines);
	lines_add_paragraph(lines, summary_heap(process), width);
}

void findings_add_summary(GPtrArray *lines, const struct listing *listing, int width)
{
	AUTO(answer_free) struct answer *answer = answer_new(listing->process, listing->labeler);

	findings_add_opening(lines, answer, listing, width);
	findings_add_totals(lines, listing->process, width);
}
