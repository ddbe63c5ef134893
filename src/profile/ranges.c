#include "profile/ranges.h"

static struct mapped_range *first_ending_after(const struct process_state *process,
					       uint64_t address)
{
	GTreeNode *node =
		g_tree_upper_bound(process->ranges, &(struct mapped_range){ .end = address });
	return node ? g_tree_node_key(node) : NULL;
}

static void insert(struct profile *profile, struct process_state *process,
		   const struct mapped_range *range)
{
	profile->allowance->used_bytes += RANGE_COST_BYTES;
	stack_table_retain(&profile->stacks, range->stack);
	g_tree_insert(process->ranges, g_memdup2(range, sizeof(*range)), NULL);
}

static void erase(struct profile *profile, struct process_state *process,
		  struct mapped_range *range)
{
	profile->allowance->used_bytes -= RANGE_COST_BYTES;
	stack_table_release(&profile->stacks, range->stack);
	g_tree_remove(process->ranges, range);
}

/* Takes out of `range` what `hole` covers. */
static void cut(struct profile *profile, struct process_state *process, struct mapped_range *range,
		const struct mapped_range *hole, uint64_t time_ns)
{
	struct account *mapped = stack_table_edit_mapped(&profile->stacks, range->stack);
	int64_t bytes = (int64_t)(MIN(range->end, hole->end) - MAX(range->start, hole->start));

	series_change(&mapped->held, -bytes, time_ns);
	account_pass(mapped, bytes, range->born_ns, time_ns);
	if (range->start < hole->start) {
		struct mapped_range below = *range;
		below.end = hole->start;
		insert(profile, process, &below);
		mapped->frees--;
	}
	if (range->end > hole->end) {
		range->start = hole->end;
	} else {
		erase(profile, process, range);
		mapped->frees++;
	}
}

/* Unmaps what was mapped by the hole's own time. True if there was any. */
static bool punch(struct profile *profile, struct process_state *process,
		  const struct mapped_range *hole, uint64_t time_ns, bool replacing)
{
	bool found = false;

	for (uint64_t at = hole->start; at < hole->end;) {
		struct mapped_range *range = first_ending_after(process, at);
		if (!range || range->start >= hole->end)
			break;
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
	insert(profile, process, &range);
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
	for (struct mapped_range *range; (range = first_ending_after(process, 0));) {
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
		erase(profile, process, range);
	}
}
