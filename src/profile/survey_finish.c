/* Puts together what a survey gathered. It needs no profile, so the drain need not do it. */
#include "profile/survey_state.h"
#include "snapshot/figure_table.h"

static struct stack_stats *row_at(const struct survey *survey, uint32_t row)
{
	return &g_array_index(survey->process->stacks, struct stack_stats, row);
}

/* Leaves only the rows of stacks that allocated, each with all its live blocks. */
static void compact_rows(struct survey *survey)
{
	uint32_t rows = survey->process->stacks->len;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < rows; i++) {
		if (survey->row_of[i] != i && survey->row_of[i] != NO_ROW)
			live_count_add(&survey->counts[survey->row_of[i]], &survey->counts[i]);
	}
	for (uint32_t i = 0; i < rows; i++) {
		if (survey->row_of[i] != i)
			continue;
		*row_at(survey, kept) = *row_at(survey, i);
		survey->counts[kept] = survey->counts[i];
		survey->evidences[kept++] = survey->evidences[i];
	}
	g_array_set_size(survey->process->stacks, kept);
}

static int64_t standard_error(const struct coverage *coverage, double variance)
{
	return coverage_is_sampled(coverage) ? llround(sqrt(variance)) : NOT_MEASURED;
}

static void add_up_stacks(struct survey *survey)
{
	struct process_snapshot *process = survey->process;
	double variance = 0;

	figures_reset(usage_figures, &process->totals);
	for (uint32_t i = 0; i < process->stacks->len; i++) {
		struct stack_stats *stats = row_at(survey, i);
		const struct live_count *live = &survey->counts[i];

		stats->usage.live_blocks = live->blocks;
		stats->usage.live_bytes = live->bytes;
		stats->oldest_live_ns = live->blocks ? (int64_t)live->oldest_age_ns : NOT_MEASURED;
		stats->live_bytes_error = standard_error(&process->coverage, live->variance);
		variance += live->variance;
		usage_add(&process->totals, &stats->usage);
		if (stats->end != STACK_COMPLETE)
			process->quality.incomplete_stacks += stats->usage.allocs;
	}
	/* Fine samples say nothing of what stayed from a time when the interval was coarse. */
	if (process->coverage.max_sample_bytes > 1 << HW_FINEST_SHIFT)
		variance += pow((double)process->coverage.max_sample_bytes, 2);
	process->live_bytes_error = standard_error(&process->coverage, variance);
}

static void report_census(const struct census *census, struct process_snapshot *process)
{
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		process->size_classes[i].live_blocks = census->class_blocks[i];
	process->quality.uncertain_blocks = census->uncertain_blocks;
	process->quality.uncertain_bytes = census->uncertain_bytes;
	process->memory.pinned_page_bytes = census->pinned_page_bytes;
}

static void settle_verdicts(struct survey *survey)
{
	struct process_snapshot *process = survey->process;
	g_autoptr(GArray) suspects = ARRAY_OF(struct suspect);

	for (uint32_t i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stats = row_at(survey, i);
		struct suspect suspect = {
			.evidence = survey->evidences[i],
			.stack = stack_key(stats->node, stats->end),
			.location = stats->node == NO_NODE
					    ? NO_NODE
					    : g_array_index(process->nodes, struct stack_node,
							    stats->node)
						      .location,
			.stats = stats,
			.frees_own = stats->usage.frees > stats->usage.allocs / 20,
		};
		if (survey->knows_births)
			evidence_add_survivors(&suspect.evidence, &survey->counts[i],
					       survey->now_ns, &survey->window);
		g_array_append_val(suspects, suspect);
	}
	/* With nothing seen, the heap is not known to be level. */
	if (suspects->len)
		process->trend = trend_of(net_growth_settle(&survey->evidence, suspects));
	for (uint32_t i = 0; i < suspects->len; i++)
		net_growth_report(&survey->evidence, &g_array_index(suspects, struct suspect, i),
				  row_at(survey, i));
}

struct process_snapshot *survey_finish(struct survey *survey, GArray **frames)
{
	struct process_snapshot *process = survey->process;

	g_assert(!survey->profile);
	touch_rows_finish(survey->touches, process);
	if (survey->complete) {
		compact_rows(survey);
		add_up_stacks(survey);
		report_census(&survey->census, process);
		figures_limit_to(usage_figures, &process->totals, &process->coverage);
		for (const struct figure *const *list = process_figures; *list; list++)
			figures_limit_to(*list, process, &process->coverage);
		settle_verdicts(survey);
	} else {
		process_snapshot_unref(process);
		process = process_snapshot_new();
	}

	*frames = survey->frames;
	mapping_rows_free(survey->mappings);
	g_free(survey->row_of);
	g_free(survey->counts);
	g_free(survey->evidences);
	g_clear_pointer(&survey->evidence.counts, g_ptr_array_unref);
	g_free(survey);
	return process;
}
