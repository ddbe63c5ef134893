#include "snapshot/figures.h"

#include "base/clock.h"

void tally_add(struct tally *tally, const struct stack_stats *stack)
{
	struct usage *sum = &tally->usage;

	sum->allocs += stack->usage.allocs;
	sum->frees += stack->usage.frees;
	sum->alloc_bytes += stack->usage.alloc_bytes;
	sum->live_blocks += stack->usage.live_blocks;
	sum->live_bytes += stack->usage.live_bytes;
	sum->peak_bytes += stack->usage.peak_bytes;
	sum->temporary = figure_add(sum->temporary, stack->usage.temporary);
	if (stack->trend.verdict == VERDICT_GROWING)
		tally->growth_bytes_per_hour += stack->trend.bytes_per_hour;
}

struct tally process_tally(const struct process_snapshot *process)
{
	struct tally tally = { 0 };

	if (process->totals.temporary == NOT_MEASURED)
		tally.usage.temporary = NOT_MEASURED;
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

int64_t process_mapped_bytes(const struct process_snapshot *process)
{
	int64_t bytes = process->filter.hidden_mapped_bytes;

	for (guint i = 0; i < process->mappings->len; i++)
		bytes += process_mapping(process, i)->live_bytes;
	return bytes;
}

int64_t process_time_left_ns(const struct process_snapshot *process)
{
	const struct memory *memory = &process->memory;
	enum end_reason end = process->end.reason;
	int64_t room = figure_subtract(memory->cgroup_limit_bytes, memory->cgroup_used_bytes);

	if (end != END_RUNNING && end != END_DETACHED && end != END_BUDGET)
		return NOT_MEASURED;
	if (room == NOT_MEASURED || memory->anon_trend.verdict != VERDICT_GROWING ||
	    memory->anon_trend.bytes_per_hour <= 0)
		return NOT_MEASURED;

	double hours = (double)MAX(room, 0) / (double)memory->anon_trend.bytes_per_hour;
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
	for (guint i = 0; i < process->mappings->len; i++) {
		if (process_mapping(process, i)->trend.verdict == VERDICT_GROWING)
			return true;
	}
	return false;
}
