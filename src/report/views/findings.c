#include "report/views/findings.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/leak_text.h"
#include "report/text/look_findings.h"
#include "report/text/look_names.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "snapshot/figures.h"

#define MAX_NAME_WIDTH 40
#define MAX_HOLDER_WIDTH 60
#define NOTABLE_BYTES (2 << 20)
#define TYPICAL_BLOCK_OVERHEAD_BYTES 16
#define NOTABLE_SHARE_OF_PEAK 0.05
#define YEAR_NS (NS_PER_S * 3600 * 24 * 365)

static int faster_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	return COMPARE(b->bytes_per_hour, a->bytes_per_hour);
}

bool was_given_back(const struct process_snapshot *process, const struct usage *usage)
{
	return process->end.reason == END_EXITED && !process->is_difference &&
	       !process->coverage.older_than_ns && usage->live_bytes <= usage->peak_bytes / 2;
}

/* In a program that runs to its end, hundreds of stacks grow for a phase and are then freed. */
static bool grew_harmlessly(const struct process_snapshot *process, const struct stack_stats *stack)
{
	return stack->trend.verdict == VERDICT_GROWING && was_given_back(process, &stack->usage) &&
	       (double)stack->usage.peak_bytes <
		       NOTABLE_SHARE_OF_PEAK * (double)process->totals.peak_bytes;
}

GArray *suspects_find(const struct process_snapshot *process)
{
	GArray *suspects = ARRAY_OF(struct suspect);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		struct suspect suspect = { stack->node, stack->end, stack->trend.bytes_per_hour,
					   .is_freed = was_given_back(process, &stack->usage) };
		if (stack->trend.verdict == VERDICT_GROWING && !grew_harmlessly(process, stack))
			g_array_append_val(suspects, suspect);
	}
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		struct suspect suspect = { mapping->node, mapping->end,
					   mapping->trend.bytes_per_hour, .is_mapping = true };
		if (mapping->trend.verdict == VERDICT_GROWING)
			g_array_append_val(suspects, suspect);
	}
	g_array_sort(suspects, faster_first);
	return suspects;
}

static char *name_suspect(const struct listing *listing, const struct suspect *suspect)
{
	const struct label *label = label_of_stack(listing->labeler, suspect->node);
	const struct label *caller = label_of_named_caller(listing->labeler, suspect->node);
	g_autofree char *own = label_show(listing->labeler, label, MAX_NAME_WIDTH);
	g_autofree char *outer =
		caller ? label_show(listing->labeler, caller, MAX_NAME_WIDTH) : NULL;
	g_autofree char *name = g_strjoin(" under ", own, outer, NULL);
	const struct row *row = NULL;

	if (listing->view->has_stacks && suspect->is_mapping == listing_is(listing, VIEW_MAPPINGS))
		row = listing_find(listing, stack_key(suspect->node, suspect->end));
	if (row)
		return g_strdup_printf("%s%u " BOLD "%s" PLAIN, suspect->is_mapping ? "M" : "#",
				       row->number, name);
	return g_strdup_printf("%s" BOLD "%s" PLAIN, suspect->is_mapping ? "mmap in " : "", name);
}

/* Of the holdings that probably come from the suspect, the largest; or NULL. */
static const struct holding *holding_of(const struct look *look, const struct suspect *suspect)
{
	if (!look || suspect->is_mapping || suspect->node == NO_NODE)
		return NULL;
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->probable_node == suspect->node &&
		    holding->probable_end == suspect->end)
			return holding;
	}
	return NULL;
}

static void append_holder(GString *text, const struct look *look, const GArray *suspects)
{
	const struct holding *holding =
		holding_of(look, &g_array_index(suspects, struct suspect, 0));
	if (!holding || !look_is_held(look, holding->holder))
		return;

	g_autofree char *name = name_of_holder(look, holding->holder, MAX_NAME_WIDTH);
	g_string_append_printf(text, " %s by " BOLD "%s" PLAIN ".",
			       suspects->len > 1 ? "The first is held" : "Held", name);
}

static char *list_suspects(const struct listing *listing, const GArray *suspects, guint named)
{
	GString *text = g_string_new(ALERT "Growing:" PLAIN);
	int64_t rest = 0;

	for (guint i = 0; i < suspects->len; i++) {
		const struct suspect *suspect = &g_array_index(suspects, struct suspect, i);
		if (i >= named) {
			rest += suspect->bytes_per_hour;
			continue;
		}
		g_autofree char *name = name_suspect(listing, suspect);
		g_string_append_printf(text, "%s %s, %s%s", i ? ";" : "", name,
				       amount_rate(suspect->bytes_per_hour).text,
				       suspect->is_freed ? " until freed at the end" : "");
	}
	if (suspects->len > named)
		g_string_append_printf(text, "; %s more, %s",
				       units_count(suspects->len - named).text,
				       amount_rate(rest).text);
	append_holder(g_string_append_c(text, '.'), listing->process->look, suspects);
	return g_string_free(text, FALSE);
}

static bool has_verdicts(const struct process_snapshot *process)
{
	bool has_any = process->trend.verdict != VERDICT_UNKNOWN;

	FOR_EACH(const struct stack_stats, stack, process->stacks)
		has_any |= stack->trend.verdict != VERDICT_UNKNOWN;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		has_any |= mapping->trend.verdict != VERDICT_UNKNOWN;
	return has_any;
}

static int64_t count_unjudged(const struct process_snapshot *process)
{
	int64_t count = 0;

	FOR_EACH(const struct stack_stats, stack, process->stacks)
		count += stack->trend.verdict == VERDICT_UNKNOWN && stack->usage.live_bytes > 0;
	return count;
}

/* NULL if no stack grew harmlessly. */
static char *describe_harmless(const struct process_snapshot *process, const char *noun)
{
	int64_t count = 0, bytes_per_hour = 0;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (grew_harmlessly(process, stack)) {
			count++;
			bytes_per_hour += stack->trend.bytes_per_hour;
		}
	}
	if (!count)
		return NULL;
	return g_strdup_printf("%s %s%s grew, %s, but shrank again by the end (see --sort growth).",
			       units_count(count).text, noun, plural(count),
			       amount_rate(bytes_per_hour).text);
}

static char *explain_no_suspects(const struct process_snapshot *process)
{
	const struct trend *anon = &process->memory.anon_trend;
	const struct coverage *coverage = &process->coverage;
	bool is_partial = process_is_filtered(process) || process->is_difference ||
			  coverage_limits_sizes(coverage);

	if (!process->totals.allocs && !process->stacks->len && !process->is_difference) {
		if (anon->verdict == VERDICT_GROWING)
			return g_strdup_printf(
				ALERT "No allocations were seen, yet memory is growing, %s." PLAIN,
				amount_rate(anon->bytes_per_hour).text);
		return g_strdup(CAUTION "No allocations were seen, so this says nothing about "
					"leaks." PLAIN);
	}
	/* Anonymous memory has a verdict as soon as the run is long enough for one. */
	bool rests_on_samples = coverage_is_sampled(coverage) && anon->verdict != VERDICT_UNKNOWN &&
				!process->is_difference;
	int64_t unjudged = rests_on_samples ? count_unjudged(process) : 0;
	if (!has_verdicts(process) && !unjudged)
		return g_strdup(process->end.reason == END_RUNNING
					? "It is too early to tell what grows."
					: "The run was too short to tell what grows.");

	char *harmless = describe_harmless(process, "stack");
	if (harmless)
		return harmless;
	if (process->trend.verdict == VERDICT_GROWING)
		return g_strdup_printf(ALERT "The heap is growing, %s," PLAIN " %s.",
				       amount_rate(process->trend.bytes_per_hour).text,
				       process_is_filtered(process)
					       ? "but no stack that passes the filter is"
					       : "though no one stack stands out");
	if (anon->verdict == VERDICT_GROWING)
		return g_strdup_printf(ALERT "Memory is growing, %s," PLAIN
					     " but no tracked stack is.",
				       amount_rate(anon->bytes_per_hour).text);
	if (process_lost_events(process))
		return g_strdup(CAUTION "No stack is seen to grow, but events were lost." PLAIN);
	if (unjudged)
		return g_strdup_printf(
			"No stack is seen to grow, but for %s stack%s the samples are too few to "
			"tell; watch for longer, or lower --sample-bytes.",
			units_count(unjudged).text, plural(unjudged));
	return g_strdup(is_partial ? "None of the stacks covered here is growing."
				   : CALM "No stack is growing." PLAIN);
}

char *finding_growth(const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GArray) suspects = suspects_find(process);

	if (!suspects->len) {
		char *by_type = process->look ? look_finding_growth(process, width) : NULL;
		if (by_type || !is_look_alone(process))
			return by_type ?: explain_no_suspects(process);
		return process->look ? look_finding_no_growth(process)
				     : g_strdup("There has been no look at the memory.");
	}
	for (guint named = MAX_SUSPECTS_NAMED;; named--) {
		g_autofree char *text = list_suspects(listing, suspects, named);
		if (named == 1 || styled_width(text) <= width)
			return MOVE(text);
	}
}

static const char *likely_cause(const struct process_snapshot *process, int64_t gap_bytes)
{
	const struct coverage *coverage = &process->coverage;
	const struct usage *totals = &process->totals;

	if (process_lost_events(process))
		return "events were lost, so some blocks are missing here";
	if (coverage_limits_sizes(coverage) || coverage->older_than_ns)
		return "that includes the blocks left out by size or age";
	if (unexplained_bytes(process) == NOT_MEASURED)
		return "look to sbrk, mappings removed before the end, thread stacks, or an "
		       "allocator that is not probed";
	if (totals->peak_bytes - totals->live_bytes > gap_bytes / 2)
		return "the heap was larger at its peak, and the allocator may be keeping what was "
		       "freed";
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

static void add_excess(GPtrArray *sentences, const struct listing *listing, int64_t excess_bytes)
{
	const struct process_snapshot *process = listing->process;
	const struct stack_stats *cache = largest_replacing(process);
	int64_t mapped = process_mapped_bytes(process), outside_heap = mapped - excess_bytes;

	if (cache && cache->usage.live_bytes > excess_bytes / 10) {
		g_autofree char *name = name_suspect(
			listing, &(struct suspect){ .node = cache->node, .end = cache->end });
		lines_add(sentences,
			  "The heap rose more than memory did: %s is replacing blocks from before "
			  "the attach.",
			  name);
	} else if (outside_heap > MAX(NOTABLE_BYTES, process->totals.live_bytes / 4) &&
		   !process_has_growing_mappings(process) && !look_explains_memory(process)) {
		lines_add(sentences,
			  CAUTION "%s of the rise is outside the heap." PLAIN
				  " It may or may not lie in the %s that is mapped, since pages "
				  "take no memory until they are touched.",
			  units_size(outside_heap).text, units_size(mapped).text);
	} else if (mapped > excess_bytes / 2) {
		lines_add(sentences, "More is mapped than is in memory: pages take none until they "
				     "are touched.");
	} else if (process->totals.live_bytes > excess_bytes / 2) {
		lines_add(sentences, "The heap rose more than memory did: %s.",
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
	int64_t gap =
		figure_subtract(process_anon_change(process), peak + process_mapped_bytes(process));

	if (gap == NOT_MEASURED || process->is_difference || gap < MAX(NOTABLE_BYTES, peak))
		return;
	lines_add(sentences,
		  CAUTION "At least %s is unexplained," PLAIN " even by the heap's peak: %s.",
		  units_size(gap).text, likely_cause(process, gap));
}

static void add_unexplained(GPtrArray *sentences, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	int64_t gap = unexplained_bytes(process);
	int64_t tracked = process->totals.live_bytes + process_mapped_bytes(process);
	int64_t error = MAX(process->live_bytes_error, 0);

	if ((process->end.reason == END_EXITED || process->end.reason == END_EXEC) &&
	    !look_explains_memory(process))
		add_unexplained_after_exit(sentences, process);
	if (gap == NOT_MEASURED || ABS(gap) < MAX(NOTABLE_BYTES, MAX(ABS(tracked) / 4, 3 * error)))
		return;
	if (gap < 0)
		add_excess(sentences, listing, -gap);
	else if (!look_explains_memory(process))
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
static GList *find_peak_holders(const struct listing *listing)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);

	FOR_EACH(const struct stack_stats, stack, listing->process->stacks) {
		if (!stack->usage.peak_bytes)
			continue;
		const struct label *label =
			label_of_named_caller(listing->labeler, stack->node)
				?: label_of_stack(listing->labeler, stack->node);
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
static void add_peak(GPtrArray *sentences, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	if (!was_given_back(process, &process->totals))
		return;

	GList *holders = find_peak_holders(listing);
	g_autoptr(GString) text = g_string_new(NULL);
	double notable_bytes = NOTABLE_SHARE_OF_PEAK * (double)process->totals.peak_bytes;
	guint named = 0;
	for (const GList *each = holders; each && named < MAX_SUSPECTS_NAMED; each = each->next) {
		const struct holder *holder = each->data;
		if (named && (double)holder->bytes < notable_bytes)
			break;
		g_autofree char *name =
			label_show(listing->labeler, holder->label, MAX_HOLDER_WIDTH);
		g_string_append_printf(text, "%s " BOLD "%s" PLAIN ", %s", named++ ? ";" : "", name,
				       amount_bytes(process, holder->bytes).text);
	}
	if (named)
		lines_add(sentences, "Largest at the peak:%s.", text->str);
	g_list_free_full(holders, g_free);
}

static void add_findings_of_calls(GPtrArray *sentences, const struct listing *listing)
{
	leak_text_add_findings(sentences, listing->process);
	add_limit(sentences, listing->process);
	add_peak(sentences, listing);
	add_unexplained(sentences, listing);
	add_fragmentation(sentences, listing->process);
}

void findings_add(GPtrArray *sentences, const struct listing *listing)
{
	if (is_look_alone(listing->process))
		add_limit(sentences, listing->process);
	else
		add_findings_of_calls(sentences, listing);
	if (listing->process->look)
		look_findings_add(sentences, listing->process);
}

bool findings_have_growth(const struct process_snapshot *process)
{
	return !is_look_alone(process) || !process->look || process->look->looks > 1 ||
	       process->is_difference || trend_growth(process_rss_trend(process));
}

static void add_wrapped(GPtrArray *lines, const GPtrArray *sentences, int width)
{
	FOR_EACH_POINTER(const char, sentence, sentences)
		lines_wrap(lines, sentence, width, 2);
}

static void add_summary_of_look(GPtrArray *lines, const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GPtrArray) findings = lines_new();

	if (process->look)
		lines_add_paragraph(lines, resident_line(process, 2 * width), width);
	if (is_look_alone(process)) {
		if (findings_have_growth(process))
			g_ptr_array_add(findings, finding_growth(listing, 2 * width));
		findings_add(findings, listing);
	} else {
		look_findings_add(findings, process);
	}
	add_wrapped(lines, findings, width);
}

static void add_summary_of_calls(GPtrArray *lines, const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GPtrArray) findings = lines_new();
	g_autoptr(GArray) suspects = suspects_find(process);

	lines_add_paragraph(lines, summary_heap(process), width);
	lines_add_paragraph(lines, summary_memory(process), width);
	add_findings_of_calls(findings, listing);
	add_wrapped(lines, findings, width);
	lines_add_paragraph(lines, finding_growth(listing, width), width);

	/* Without suspects, finding_growth has already told of the rest. */
	if (suspects->len) {
		if (process->look &&
		    !holding_of(process->look, &g_array_index(suspects, struct suspect, 0)))
			lines_add_paragraph(lines, look_finding_growth(process, width), width);
		lines_add_paragraph(lines, describe_harmless(process, "other stack"), width);
	}
	if (has_verdicts(process) && process->trend_window_ns)
		lines_add_paragraph(lines,
				    g_strdup_printf(DIM "Trends cover the last %s of %s.",
						    units_time(process->trend_window_ns).text,
						    units_time(process->duration_ns).text),
				    width);
}

void findings_add_summary(GPtrArray *lines, const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;

	lines_add_paragraph(lines, summary_header(process, width), width);
	lines_add_paragraph(lines, summary_ending(process), width);
	lines_add_paragraph(lines, summary_coverage(process), width);
	for (guint i = 0; i < process->warnings->len; i++)
		lines_add_paragraph(
			lines, summary_warning("", warning_at(process->warnings, i)->text), width);
	lines_add_gap(lines);

	if (process->look || is_look_alone(process))
		add_summary_of_look(lines, listing, width);
	if (!is_look_alone(process)) {
		lines_add_gap(lines);
		add_summary_of_calls(lines, listing, width);
	}
}
