#include "report/views/suspects.h"

#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/look_growth.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "snapshot/figures.h"

#define MAX_NAME_WIDTH 40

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

char *suspect_name(const struct listing *listing, const struct suspect *suspect)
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
		g_autofree char *name = suspect_name(listing, suspect);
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

/* Then a gain that the stacks' verdicts do not explain is worth telling, even with no verdict. */
static bool may_hide_growth(const struct process_snapshot *process)
{
	bool may_hide = trend_growth(process->memory.anon_trend);

	FOR_EACH(const struct stack_stats, stack, process->stacks)
		may_hide |= stack->trend.verdict == VERDICT_REPLACING;
	return may_hide;
}

static char *growth_without_suspects(const struct process_snapshot *process, int width)
{
	if (!process->look)
		return is_look_alone(process) ? g_strdup("There has been no look at the memory.")
					      : explain_no_suspects(process);
	if (is_look_alone(process))
		return look_finding_growth(process, false, width)
			       ?: look_finding_no_growth(process);

	char *growing = look_finding_growth(process, !process->is_difference, width);
	if (growing)
		return growing;

	g_autofree char *of_stacks = explain_no_suspects(process);
	g_autofree char *grown =
		may_hide_growth(process) ? look_finding_growth(process, false, width) : NULL;
	return g_strjoin(" ", of_stacks, grown, NULL);
}

char *finding_growth(const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GArray) suspects = suspects_find(process);

	if (!suspects->len)
		return growth_without_suspects(process, width);
	for (guint named = MAX_SUSPECTS_NAMED;; named--) {
		g_autofree char *text = list_suspects(listing, suspects, named);
		if (named == 1 || styled_width(text) <= width)
			return MOVE(text);
	}
}

bool findings_have_growth(const struct process_snapshot *process)
{
	return !is_look_alone(process) || !process->look || process->look->looks > 1 ||
	       process->is_difference || trend_growth(process_rss_trend(process));
}

void findings_add_growth(GPtrArray *lines, const struct listing *listing, int width)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GArray) suspects = suspects_find(process);

	lines_add_paragraph(lines, finding_growth(listing, width), width);

	/* Without suspects, finding_growth has already told of the rest. */
	if (suspects->len) {
		if (process->look &&
		    !holding_of(process->look, &g_array_index(suspects, struct suspect, 0)))
			lines_add_paragraph(
				lines, look_finding_growth(process, !process->is_difference, width),
				width);
		lines_add_paragraph(lines, describe_harmless(process, "other stack"), width);
	}
	if (has_verdicts(process) && process->trend_window_ns)
		lines_add_paragraph(lines,
				    g_strdup_printf(DIM "Trends cover the last %s of %s.",
						    units_time(process->trend_window_ns).text,
						    units_time(process->duration_ns).text),
				    width);
}
