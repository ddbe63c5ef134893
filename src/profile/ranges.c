#include "profile/ranges.h"

/* Each range holds on to its stack's entry, and is charged to the allowance. */
static void count_range(struct profile *profile, uint32_t stack)
{
	profile->allowance->used_bytes += RANGE_COST_BYTES;
	stack_table_retain(&profile->stacks, stack);
}

static void uncount_range(struct profile *profile, uint32_t stack)
{
	profile->allowance->used_bytes -= RANGE_COST_BYTES;
	stack_table_release(&profile->stacks, stack);
}

/* Takes out of `range` what `hole` covers. */
static void cut(struct profile *profile, struct process_state *process, struct mapped_range *range,
		const struct mapped_range *hole, uint64_t time_ns)
{
	uint32_t stack = range->stack;
	struct account *mapped = stack_table_edit_mapped(&profile->stacks, stack);
	int64_t bytes = (int64_t)(MIN(range->end, hole->end) - MAX(range->start, hole->start));

	series_change(&mapped->held, -bytes, time_ns);
	account_pass(mapped, bytes, range->born_ns, time_ns);
	if (range->start < hole->start) {
		count_range(profile, stack);
		mapped->frees--;
	}
	if (!span_tree_cut(process->ranges, range, sizeof(*range), hole->start, hole->end)) {
		uncount_range(profile, stack);
		mapped->frees++;
	}
}

/* Unmaps what was mapped by the hole's own time. True if there was any. */
static bool punch(struct profile *profile, struct process_state *process,
		  const struct mapped_range *hole, uint64_t time_ns, bool replacing)
{
	struct mapped_range *range;
	bool found = false;

	for (uint64_t at = hole->start;
	     (range = span_tree_first(process->ranges, at, hole->end));) {
		at = range->end;
		if (range->born_ns > hole->born_ns)
			continue;
		if (replacing)
			process->replaced[process->replaced_count++ % REPLACED_RANGES] =
				(struct replaced_range){ *range, time_ns };
		cut(profile, process, range, hole, time_ns);
		found = true;
	}
	return found;
}

/* Whether another thread was given the old range of a remap before the remap's event came. */
static bool was_replaced(const struct process_state *process, const struct mapped_range *old)
{
	for (size_t i = 0; i < REPLACED_RANGES; i++) {
		const struct replaced_range *replaced = &process->replaced[i];
		if (replaced->range.start < old->end && replaced->range.end > old->start &&
		    replaced->range.born_ns <= old->born_ns && replaced->time_ns > old->born_ns)
			return true;
	}
	return false;
}

static void track(struct profile *profile, struct process_state *process, const struct event *event,
		  struct mapped_range range)
{
	struct stack_use use = { process->pid, event->mapping.stack_id, 0, range.born_ns };

	range.stack = allowance_is_spent(profile->allowance)
			      ? NO_STACK_ENTRY
			      : stack_table_find(&profile->stacks, &process->ids, &use);
	if (range.stack == NO_STACK_ENTRY) {
		profile->quality.dropped_mappings++;
		profile->quality.hit_memory_limit = true;
		return;
	}

	struct account *mapped = stack_table_edit_mapped(&profile->stacks, range.stack);
	int64_t bytes = (int64_t)(range.end - range.start);
	account_count_alloc(mapped, bytes, (struct weight){ 1, bytes }, range.born_ns,
			    event->kind == EVENT_REMAP);
	series_change(&mapped->held, bytes, range.born_ns);
	count_range(profile, range.stack);
	span_tree_insert(process->ranges, &range, sizeof(range));
}

static struct mapped_range range_of(uint64_t address, uint64_t size_bytes, uint64_t time_ns)
{
	size_bytes = MIN(MIN(size_bytes, BLOCK_MAX_BYTES), UINT64_MAX - address);
	return (struct mapped_range){ address, address + size_bytes, time_ns, NO_STACK_ENTRY };
}

void ranges_apply(struct profile *profile, struct process_state *process, const struct event *event)
{
	const struct mapping_event *mapping = &event->mapping;
	uint64_t time_ns = profile_time(profile, event->time_ns);
	struct mapped_range range = range_of(mapping->address, mapping->size_bytes, time_ns);
	bool tracked = true;

	if (event->kind == EVENT_UNMAP) {
		punch(profile, process, &range, time_ns, false);
		return;
	}
	if (event->kind == EVENT_REMAP) {
		struct mapped_range old = range_of(mapping->old_address, mapping->old_size_bytes,
						   profile_time(profile, mapping->old_time_ns));
		tracked = punch(profile, process, &old, time_ns, false) ||
			  was_replaced(process, &old);
	}

	struct mapped_range everything =
		range_of(mapping->address, mapping->size_bytes, UINT64_MAX);
	punch(profile, process, &everything, time_ns, true);
	if (tracked && range.start < range.end)
		track(profile, process, event, range);
}

void ranges_leave(struct profile *profile, struct process_state *process, uint64_t time_ns)
{
	for (struct mapped_range *range;
	     (range = span_tree_first(process->ranges, 0, UINT64_MAX));) {
		struct account *mapped = stack_table_edit_mapped(&profile->stacks, range->stack);
		int64_t bytes = (int64_t)(range->end - range->start);

		series_change(&mapped->held, -bytes, time_ns);
		if (profile->running_count)
			account_pass(mapped, bytes, range->born_ns, time_ns);
		if (profile_keeps_remains(profile, process)) {
			struct stack_extra *extra =
				stack_table_edit_extra(&profile->stacks, range->stack);
			extra->left_mapped.bytes += bytes;
			extra->left_mapped.count++;
		}
		mapped->frees++;
		uncount_range(profile, range->stack);
		g_tree_remove(process->ranges, range);
	}
}
