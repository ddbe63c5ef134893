#include "snapshot/figure_warnings.h"

#include <math.h>

#include "snapshot/figures.h"

#define NOTABLE_BROKEN_SHARE 0.05
#define NOTABLE_GROWTH_BYTES (4 << 20)
/* The probes are quiet if all they saw allocated is less than this share of the growth. */
#define QUIET_SHARE 0.1

static void warn_of_drops(struct process_snapshot *process)
{
	const struct quality *quality = &process->quality;

	if (quality->dropped_allocs > 0 || quality->dropped_frees > 0 ||
	    quality->dropped_mappings > 0)
		WARN(process->warnings,
		     quality->hit_thread_limit ? WARNING_TOO_MANY_THREADS : WARNING_DROPS,
		     .numbers = { quality->dropped_allocs, quality->dropped_frees,
				  quality->dropped_mappings, quality->hit_memory_limit,
				  coverage_is_sampled(&process->coverage) });
	if (quality->uncertain_blocks > 0)
		WARN(process->warnings,
		     quality->dropped_frees ? WARNING_FREES_LOST : WARNING_FREES_UNSEEN,
		     .numbers = { quality->uncertain_bytes, quality->uncertain_blocks });
	if (quality->hit_memory_limit)
		WARN(process->warnings, WARNING_MEMORY_LIMIT);
}

static void warn_of_silence(struct process_snapshot *process)
{
	const struct coverage *coverage = &process->coverage;

	if (process->totals.allocs <= 0 && process->quality.dropped_allocs <= 0)
		WARN(process->warnings, WARNING_NO_ALLOCATIONS,
		     .numbers = { coverage_is_sampled(coverage) && !coverage_is_paced(coverage),
				  coverage_limits_sizes(coverage) });
}

static void warn_of_unseen_growth(struct process_snapshot *process)
{
	int64_t growth = process_anon_change(process);
	if (growth == NOT_MEASURED || process->quality.dropped_allocs > 0)
		return;

	int64_t seen = process->totals.alloc_bytes, mapped = process_private_mapped_bytes(process);
	/* Address space far beyond the growth is a reservation, and says nothing about it. */
	if (mapped <= 2 * growth || process_has_growing_mappings(process))
		seen += mapped;
	/* A few samples may be missing by chance. */
	int64_t notable =
		MAX(NOTABLE_GROWTH_BYTES, 8 * (int64_t)coverage_coarsest_bytes(&process->coverage));
	if (growth >= notable && (double)seen < QUIET_SHARE * (double)growth)
		WARN(process->warnings, WARNING_UNSEEN_GROWTH,
		     .numbers = { growth, seen, coverage_limits_sizes(&process->coverage) });
}

static void warn_of_broken_stacks(struct process_snapshot *process)
{
	int64_t broken = 0;
	FOR_EACH(const struct stack_stats, stack, process->stacks)
		broken += stack->end == STACK_BROKEN ? stack->usage.allocs : 0;

	double share = (double)broken / (double)MAX(process->totals.allocs, 1);
	if (share >= NOTABLE_BROKEN_SHARE)
		WARN(process->warnings, WARNING_BROKEN_STACKS, .numbers = { llrint(100 * share) });
}

static void warn_of_sampling(struct process_snapshot *process)
{
	int64_t sample_bytes = (int64_t)process->coverage.sample_bytes;
	int64_t margin_bytes = 2 * MAX(process->live_bytes_error, 0);
	enum margin_kind margin = MARGIN_NONE;

	if (margin_bytes && process->is_difference) {
		margin = MARGIN_OF_CHANGE;
	} else if (margin_bytes && process->totals.live_bytes > 0) {
		margin = MARGIN_OF_TOTAL;
	} else if (!process->is_difference && process->totals.live_blocks == 0 &&
		   !process_lost_events(process)) {
		/* Three intervals escape every sample with a chance of e^-3. */
		margin = MARGIN_OF_NOTHING_LIVE;
		margin_bytes = 3 * (int64_t)coverage_coarsest_bytes(&process->coverage);
	}
	if (process_shows_errors(process))
		WARN(process->warnings, WARNING_ESTIMATES,
		     .numbers = { sample_bytes, margin, margin_bytes, process->totals.live_bytes,
				  coverage_is_paced(&process->coverage) });
}

void figure_warnings_add(struct process_snapshot *process)
{
	if (!coverage_has_calls(&process->coverage))
		return;
	warn_of_drops(process);
	if (process_has_only_pages(process))
		return;
	warn_of_silence(process);
	warn_of_unseen_growth(process);
	if (process->memory.unmapped_memfd_bytes >= NOTABLE_GROWTH_BYTES)
		WARN(process->warnings, WARNING_UNMAPPED_MEMFDS,
		     .numbers = { process->memory.unmapped_memfd_bytes });
	warn_of_broken_stacks(process);
	warn_of_sampling(process);
}

void figure_warnings_restate(struct process_snapshot *change)
{
	if (!change->is_comparison && warnings_remove(change->warnings, WARNING_UNSEEN_GROWTH))
		warn_of_unseen_growth(change);
	if (warnings_remove(change->warnings, WARNING_ESTIMATES))
		warn_of_sampling(change);
}
