/* report/look_facts.h: the figures that follow from a look. A capture can hold any number in a
 * look, so sums saturate and shares are clamped. */
#pragma once
#include "snapshot/look.h"

/* Less than this is not worth a finding. */
#define NOTABLE_LOOK_BYTES (INT64_C(4) << 20)

/* What an allocator's header and rounding add to a block. */
#define TYPICAL_BLOCK_OVERHEAD_BYTES 16

/* No call was collected, so the process has a look or nothing. */
static inline bool is_look_alone(const struct process_snapshot *process)
{
	return !coverage_has_calls(&process->coverage);
}

bool all_are_looks_alone(const struct snapshot *snapshot); /* false if it has no process */

static inline int64_t or_zero(int64_t figure)
{
	return figure == NOT_MEASURED ? 0 : figure;
}

/* These three count what was not measured as 0. */
int64_t bounded_sum(int64_t a, int64_t b);
int64_t bounded_rest(int64_t whole, int64_t part); /* never below 0 */
double bounded_share(int64_t part, int64_t whole); /* from 0 to 1 */

static inline bool look_has_growth(const struct look *look)
{
	return look->growth.grown_bytes != NOT_MEASURED;
}

/* A difference has changes, and the trends in it are only those of its later side. */
static inline bool look_has_trends(const struct process_snapshot *process)
{
	return (process->look->growth.trend.verdict != VERDICT_UNKNOWN ||
		process->look->rss_trend.verdict != VERDICT_UNKNOWN) &&
	       !process->is_difference;
}

/* From the first look that its growth covers. */
static inline uint64_t look_span_ns(const struct look *look)
{
	return look->time_ns - MIN(look->first_look_ns, look->time_ns);
}

static inline bool holder_is_none(const struct holder_stats *holder)
{
	return holder->root == ROOT_NONE && !holder->is_several;
}

/* Whether a holder's index is that of a root or several, and not NO_HOLDER or the lack of one. */
static inline bool look_is_held(const struct look *look, uint32_t holder)
{
	return holder != NO_HOLDER && !holder_is_none(look_holder(look, holder));
}

/* What ranks a part of the process's look by growth: the bytes that it has gained. A verdict that
 * it is not growing makes that 0, as does a gain too small to matter. A comparison has no verdicts
 * of its own, and only there is a loss negative. */
int64_t growth_weight(const struct process_snapshot *process, const struct growth *growth);

/* In a comparison the change in bytes, and else the rate at which it is growing; or 0. */
int64_t growth_amount(const struct process_snapshot *process, const struct growth *growth);

/* Whether the process has a look that is late enough to explain its latest figures. */
bool look_is_recent(const struct process_snapshot *process);

/* Then its account says where memory is, and nothing needs guessing. */
static inline bool look_explains_memory(const struct process_snapshot *process)
{
	return process->look && look_is_recent(process) && process->look->depth != LOOK_PAGES;
}

/* Resident memory by a recent look, or else by the latest reading; or NOT_MEASURED. */
int64_t process_rss_bytes(const struct process_snapshot *process);

/* Of the blocks from before the attach; NOT_MEASURED unless every holding says so. */
int64_t look_older_bytes(const struct look *look);

/* Of the heap, if the process has a look and the heap is growing; else 0. */
int64_t look_growth_bytes_per_hour(const struct process_snapshot *process);

/* In a list of processes: that rate for a look alone, and else that of its stacks and mappings. */
int64_t growth_shown_for(const struct process_snapshot *process);
