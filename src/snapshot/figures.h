/* snapshot/figures.h: the figures that follow from a finished snapshot. */
#pragma once
#include "snapshot/figure_table.h"
#include "snapshot/snapshot.h"

/* What counts as growth: the rate of a trend that is growing, and else 0. A cache that replaces its
 * entries may rise faster, and still has none. */
static inline int64_t trend_growth(struct trend trend)
{
	return trend.verdict == VERDICT_GROWING ? trend.bytes_per_hour : 0;
}

/* Likewise. Address space that nothing touches is no memory. */
static inline int64_t mapping_growth(const struct mapping_stats *mapping)
{
	return mapping->only_reserves ? 0 : trend_growth(mapping->trend);
}

/* One word, for JSON and for people. */
const char *mapping_kind_name(enum mapping_kind kind);

/* The figures of several stacks together. */
struct tally {
	struct usage usage;
	int64_t growth_bytes_per_hour; /* of those that are growing */
};

static inline void tally_add(struct tally *tally, const struct stack_stats *stack)
{
	usage_add(&tally->usage, &stack->usage);
	tally->growth_bytes_per_hour += trend_growth(stack->trend);
}

/* Of the stacks that are there, which under a filter is less than the process's totals. */
struct tally process_tally(const struct process_snapshot *process);

bool process_is_filtered(const struct process_snapshot *process);
bool process_lost_events(const struct process_snapshot *process);
int64_t process_dropped_events(const struct process_snapshot *process);

/* Of all its growing stacks and mappings. */
int64_t process_growth_bytes_per_hour(const struct process_snapshot *process);

/* The change in anonymous memory since the attach, or NOT_MEASURED. */
static inline int64_t process_anon_change(const struct process_snapshot *process)
{
	return figure_subtract(process->memory.anon_bytes, process->memory.anon_at_attach_bytes);
}

/* The rate at which anonymous and shared memory grow together, or 0. Unlike the pages of files,
 * the kernel cannot drop them. */
int64_t process_memory_growth(const struct process_snapshot *process);

/* Bytes an hour; 0 unless the process's memory is growing. Pages that go to swap count. */
int64_t memory_growth_rate(const struct process_snapshot *process);

/* Of the whole process, whatever the filter. Only the private part is anonymous memory. */
int64_t process_mapped_bytes(const struct process_snapshot *process);
int64_t process_private_mapped_bytes(const struct process_snapshot *process);
bool process_has_growing_mappings(const struct process_snapshot *process);

/* Until the cgroup's limit, if this process's memory goes on growing as it does. NOT_MEASURED if
 * there is no limit, no growth or no process any more. */
int64_t process_time_left_ns(const struct process_snapshot *process);

/* Whether --sample-bytes auto never left its finest interval, so that errors are of a few bytes. */
bool process_is_finely_sampled(const struct process_snapshot *process);

/* False also where it is finely sampled, and no block was small enough to be missed. */
bool process_has_estimates(const struct process_snapshot *process);

/* Whether the standard errors of its figures are worth showing to a person. */
bool process_shows_errors(const struct process_snapshot *process);

/* The class with the most live blocks, or -1 if none are live. */
int process_busiest_size_class(const struct process_snapshot *process);

int64_t size_class_min_bytes(int size_class);
int64_t size_class_max_bytes(int size_class); /* NOT_MEASURED for the last */

static inline bool snapshot_is_difference(const struct snapshot *snapshot)
{
	return snapshot->processes->len && snapshot_process(snapshot, 0)->is_difference;
}

/* What `other`, of the same run, has for the process at `index` in `snapshot`; or NULL. */
const struct process_snapshot *snapshot_counterpart(const struct snapshot *other,
						    const struct snapshot *snapshot, size_t index);

/* Whether it was attached to with no allocator, for the sake of its resident memory and touches. */
bool process_has_only_pages(const struct process_snapshot *process);
