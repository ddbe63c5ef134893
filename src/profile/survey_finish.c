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
		survey->suspects[kept++] = survey->suspects[i];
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

/* The sum is noisier than its parts, so the process's verdict also weighs those of its stacks. */
static struct judgement judge_process(struct judgement own, const double per_hour[])
{
	double growing = per_hour[VERDICT_GROWING];
	double net = growing + per_hour[VERDICT_SHRINKING];
	double replacing = per_hour[VERDICT_REPLACING];

	if (own.verdict == VERDICT_UNKNOWN || own.verdict == VERDICT_SHRINKING)
		return own;
	if (own.verdict == VERDICT_GROWING && replacing == 0)
		return own;
	/* Not if what one stack gains, others lose. */
	if (net > growing / 2 && own.per_hour > -net && net > fabs(own.per_hour - replacing) / 10)
		return (struct judgement){ VERDICT_GROWING, false, (float)net };
	if (replacing > 0)
		return (struct judgement){ VERDICT_REPLACING, false, (float)replacing };
	return own;
}

static void settle_verdicts(struct survey *survey)
{
	struct process_snapshot *process = survey->process;
	uint32_t count = process->stacks->len;
	double per_hour[VERDICT_SHRINKING + 1] = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		const struct usage *usage = &row_at(survey, i)->usage;
		if (usage->live_bytes > usage->peak_bytes / 2)
			survey->suspects[i].block_bytes =
				(float)usage->live_bytes / (float)usage->live_blocks;
	}
	if (!process->coverage.from_start)
		replacing_mark(survey->suspects, count, &survey->clues);

	for (uint32_t i = 0; i < count; i++) {
		struct judgement judgement = survey->suspects[i].judgement;
		row_at(survey, i)->trend = trend_of(judgement);
		per_hour[judgement.verdict] += judgement.per_hour;
	}
	/* With nothing seen, the heap is not known to be level. */
	if (count)
		process->trend = trend_of(judge_process(survey->judgement, per_hour));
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
	g_free(survey->suspects);
	g_free(survey);
	return process;
}
