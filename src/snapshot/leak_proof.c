#include "snapshot/leak_proof.h"

#include <math.h>

#include "base/units.h"
#include "snapshot/leaks.h"
#include "snapshot/unjudged.h"

/* A leak of three intervals escapes every sample with a chance of e^-3. With enough intervals
 * allocated, that is 3% of them. */
#define INTERVALS_THAT_ESCAPE 3
#define ENOUGH_INTERVALS 100

/* Their missing frames may be the ones that --focus names. */
static int64_t hidden_by_short_stacks(const struct process_snapshot *process)
{
	int64_t bytes = 0;

	FOR_EACH(const struct stack_leaks, stack, process->leaks->stacks)
		bytes += stack->end == STACK_COMPLETE ? 0 : leaked_bytes(&stack->leaked);
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->end != STACK_COMPLETE)
			bytes -= leaked_bytes(&process_stack_leaks(process, stack)->leaked);
	}
	return bytes;
}

static bool has_unprobed_program(const struct process_snapshot *process)
{
	return process->leaks->state == SCAN_SUBSET &&
	       (!process_was_scanned(process) || coverage_is_whole(&process->coverage));
}

char *leak_proof_gap_in(const struct process_snapshot *process, uint64_t limit_bytes)
{
	if (!process->leaks)
		return NULL;
	if (process->end.reason == END_BUDGET)
		return g_strdup("its probes came off early; raise --budget");
	if (has_unprobed_program(process) && !process->filter.focus)
		return g_strdup("no allocator was probed in it; keep its symbols, or pick the "
				"programs that matter with --focus");

	int64_t unjudged = process_was_scanned(process) ? process_unjudged_bytes(process) : 0;
	if ((uint64_t)unjudged > limit_bytes)
		return g_strdup_printf(
			"it filled %s outside the heap that was judged, as an allocator that is "
			"not probed would; keep the program's symbols, name the allocator with "
			"--allocator, or allow that much with --fail-on-leak=SIZE",
			units_size(unjudged).text);

	bool only_focuses = process->filter.focus && !process->filter.ignore;
	int64_t hidden = only_focuses ? hidden_by_short_stacks(process) : 0;
	if (hidden && (uint64_t)(hidden + process_leaked_bytes(process)) > limit_bytes)
		return g_strdup_printf("%s leaked from stacks that stop early, so --focus cannot "
				       "rule them out; see them without it, and suppress them",
				       units_size(hidden).text);
	return NULL;
}

/* Of the scanned processes. */
struct evidence {
	int64_t all_allocs; /* whatever the filter; the rest are of the stacks that it keeps */
	int64_t allocs;
	int64_t unfreed_blocks;
	int64_t judged_blocks;
	double intervals; /* of sampling, that were allocated */
	double estimated_leaked_bytes;
	uint64_t coarsest_bytes;
	struct coverage coverage;
};

static double estimate(int64_t bytes, int64_t blocks, uint64_t sample_bytes)
{
	if (!bytes || !sample_bytes)
		return (double)bytes;
	return (double)bytes / -expm1(-(double)bytes / (double)blocks / (double)sample_bytes);
}

static void add_evidence(struct evidence *sum, const struct process_snapshot *process)
{
	uint64_t sample_bytes = coverage_coarsest_bytes(&process->coverage);

	sum->coverage = process->coverage;
	sum->coarsest_bytes = MAX(sum->coarsest_bytes, sample_bytes);
	sum->all_allocs += process->totals.allocs;
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		const struct usage *usage = &stack->usage;
		const struct stack_leaks *leaks = process_stack_leaks(process, stack);
		const struct leaked *leaked = &leaks->leaked;

		sum->allocs += usage->allocs;
		sum->unfreed_blocks += usage->allocs - usage->frees;
		sum->judged_blocks +=
			leaked_blocks(leaked) + leaks->suppressed_blocks + leaks->reachable_blocks;
		sum->intervals += (double)usage->alloc_bytes / (double)MAX(sample_bytes, 1);
		/* Where the interval changed, this and the stack's live bytes are both too much. */
		double bytes = estimate(leaked_bytes(leaked), leaked_blocks(leaked), sample_bytes);
		if (coverage_is_paced(&process->coverage) && !process->is_difference &&
		    process->process_count <= 1)
			bytes = fmin(bytes, (double)usage->live_bytes);
		sum->estimated_leaked_bytes += bytes;
	}
}

char *leak_proof_gap(const struct snapshot *snapshot, uint64_t limit_bytes)
{
	struct evidence seen = { 0 };
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (process_was_scanned(process))
			add_evidence(&seen, process);
	}
	uint64_t sample_bytes = seen.coarsest_bytes;

	if (!seen.all_allocs)
		return g_strdup_printf("no allocations were seen; %s",
				       coverage_is_whole(&seen.coverage)
					       ? "put the target under load, or add --follow-forks"
					       : "use exact mode, with no size limits");
	if (!seen.allocs)
		return g_strdup("--focus or --ignore left no stack to judge; check the pattern");
	if (seen.coverage.older_than_ns && seen.unfreed_blocks > 0 && !seen.judged_blocks)
		return g_strdup("every live block was too young to be judged; lower --older-than");
	if (seen.estimated_leaked_bytes > (double)limit_bytes)
		return g_strdup_printf("the leaked samples stand for about %s; use exact mode",
				       units_size((int64_t)seen.estimated_leaked_bytes).text);
	if (sample_bytes && seen.intervals < ENOUGH_INTERVALS &&
	    limit_bytes / INTERVALS_THAT_ESCAPE < sample_bytes)
		return g_strdup("too few blocks were sampled; use exact mode, or lower "
				"--sample-bytes");
	return NULL;
}
