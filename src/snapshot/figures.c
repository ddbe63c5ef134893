#include "snapshot/figures.h"

#include "base/clock.h"
#include "heapwatch/pace.h"
#include "snapshot/look.h"

/* At the finest interval, one such block in 3,000 is missed. */
#define SURELY_SAMPLED_BYTES 16

struct tally process_tally(const struct process_snapshot *process)
{
	struct tally tally = { 0 };

	FOR_EACH_FIGURE(figure, usage_figures) {
		if (figure_get(figure, &process->totals) == NOT_MEASURED)
			figure_set(figure, &tally.usage, NOT_MEASURED);
	}
	for (guint i = 0; i < process->stacks->len; i++)
		tally_add(&tally, process_stack(process, i));
	return tally;
}

bool process_is_filtered(const struct process_snapshot *process)
{
	return process->filter.focus || process->filter.ignore;
}

bool process_lost_events(const struct process_snapshot *process)
{
	const struct quality *quality = &process->quality;
	return quality->dropped_allocs || quality->dropped_frees || quality->dropped_mappings ||
	       quality->uncertain_blocks || quality->hit_memory_limit;
}

int64_t process_dropped_events(const struct process_snapshot *process)
{
	const struct quality *quality = &process->quality;
	return quality->dropped_allocs + quality->dropped_frees + quality->dropped_mappings;
}

int64_t process_growth_bytes_per_hour(const struct process_snapshot *process)
{
	int64_t rate = 0;

	for (guint i = 0; i < process->stacks->len; i++)
		rate += trend_growth(process_stack(process, i)->trend);
	for (guint i = 0; i < process->mappings->len; i++)
		rate += mapping_growth(process_mapping(process, i));
	return rate;
}

int64_t process_mapped_bytes(const struct process_snapshot *process)
{
	int64_t bytes = process->filter.hidden_mapped_bytes;

	for (guint i = 0; i < process->mappings->len; i++)
		bytes += process_mapping(process, i)->live_bytes;
	return bytes;
}

int64_t process_private_mapped_bytes(const struct process_snapshot *process)
{
	int64_t shared = process->filter.hidden_shared_bytes;
	int64_t bytes = process->filter.hidden_mapped_bytes - (shared == NOT_MEASURED ? 0 : shared);

	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		bytes += mapping_kind_is_private(mapping->kind) ? mapping->live_bytes : 0;
	return bytes;
}

const char *mapping_kind_name(enum mapping_kind kind)
{
	static const char *const names[MAPPING_KINDS] = {
		[MAPPING_ANONYMOUS] = "anonymous", [MAPPING_BREAK] = "brk",
		[MAPPING_SHARED] = "shared",	   [MAPPING_MEMFD] = "memfd",
		[MAPPING_SYSTEM_V] = "sysv",	   [MAPPING_TMPFS] = "tmpfs",
		[MAPPING_FILE] = "file",
	};
	return names[kind];
}

int64_t process_memory_growth(const struct process_snapshot *process)
{
	return trend_growth(process->memory.anon_trend) +
	       trend_growth(process->memory.shared_trend);
}

int64_t memory_growth_rate(const struct process_snapshot *process)
{
	return trend_growth(process_rss_trend(process)) ?: process_memory_growth(process);
}

int64_t process_time_left_ns(const struct process_snapshot *process)
{
	const struct memory *memory = &process->memory;
	enum end_reason end = process->end.reason;
	int64_t room = figure_subtract(memory->cgroup_limit_bytes, memory->cgroup_used_bytes);

	if (end != END_RUNNING && end != END_DETACHED && end != END_BUDGET)
		return NOT_MEASURED;
	if (room == NOT_MEASURED || process_memory_growth(process) <= 0)
		return NOT_MEASURED;

	double hours = (double)MAX(room, 0) / (double)process_memory_growth(process);
	return (int64_t)MIN(hours * 3600 * NS_PER_S, 0x1p62);
}

int process_busiest_size_class(const struct process_snapshot *process)
{
	int busiest = -1;
	int64_t most = 0;

	for (int c = 0; c < SIZE_CLASSES; c++) {
		if (process->size_classes[c].live_blocks > most) {
			most = process->size_classes[c].live_blocks;
			busiest = c;
		}
	}
	return busiest;
}

bool process_is_finely_sampled(const struct process_snapshot *process)
{
	return coverage_is_paced(&process->coverage) && !process->is_comparison &&
	       coverage_coarsest_bytes(&process->coverage) <= 1 << HW_FINEST_SHIFT;
}

bool process_has_estimates(const struct process_snapshot *process)
{
	if (!process_is_finely_sampled(process))
		return coverage_is_sampled(&process->coverage);
	for (int c = 0; size_class_min_bytes(c) < SURELY_SAMPLED_BYTES; c++) {
		if (process->size_classes[c].allocs > 0)
			return true;
	}
	return false;
}

bool process_shows_errors(const struct process_snapshot *process)
{
	return coverage_is_sampled(&process->coverage) && !process_is_finely_sampled(process);
}

int64_t size_class_min_bytes(int size_class)
{
	return size_class ? INT64_C(1) << (size_class - 1) : 0;
}

int64_t size_class_max_bytes(int size_class)
{
	return size_class == SIZE_CLASSES - 1 ? NOT_MEASURED : (INT64_C(1) << size_class) - 1;
}

/* A pid has an entry for each program that it ran, so the nth pairs with the nth. */
const struct process_snapshot *snapshot_counterpart(const struct snapshot *other,
						    const struct snapshot *snapshot, size_t index)
{
	uint32_t pid = snapshot_process(snapshot, index)->pid;
	size_t earlier = 0;

	for (size_t i = 0; i < index; i++)
		earlier += snapshot_process(snapshot, i)->pid == pid;
	for (guint i = 0; i < other->processes->len; i++) {
		if (snapshot_process(other, i)->pid == pid && earlier-- == 0)
			return other->processes->pdata[i];
	}
	return NULL;
}

bool process_has_growing_mappings(const struct process_snapshot *process)
{
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		if (mapping_growth(mapping))
			return true;
	}
	return false;
}

bool process_has_only_pages(const struct process_snapshot *process)
{
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (warning->kind == WARNING_ONLY_PAGES)
			return true;
	}
	return false;
}
