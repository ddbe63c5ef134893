#include "profile/ranges.h"

#include "base/clock.h"
#include "profile/older_ranges.h"

/* A first reading is late after this long, or after one interval of a series if that is longer. */
#define PROMPT_READING_NS (500 * NS_PER_MS)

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

static int64_t bytes_of(const struct mapped_range *range)
{
	return (int64_t)(range->end - range->start);
}

/* Adds a range's pages to its stack's figures or, with a sign of -1, takes them out. */
static void count_pages(struct mapped_account *mapped, const struct mapped_range *range,
			int64_t sign, uint64_t time_ns)
{
	if (range->resident_bytes == NOT_MEASURED)
		mapped->unread_bytes += sign * bytes_of(range);
	else
		series_change(&mapped->resident, sign * range->resident_bytes, time_ns);
}

/* Until its next reading, what is left of a range is taken to be as full as the whole was. */
static void count_remnant(struct mapped_account *mapped, struct mapped_range *remnant,
			  const struct mapped_range *whole, uint64_t time_ns)
{
	if (!remnant)
		return;
	if (whole->resident_bytes != NOT_MEASURED)
		remnant->resident_bytes = (int64_t)((__int128)whole->resident_bytes *
						    bytes_of(remnant) / bytes_of(whole));
	count_pages(mapped, remnant, 1, time_ns);
}

/* Takes out of `range` what `hole` covers. */
static void cut(struct profile *profile, struct process_state *process, struct mapped_range *range,
		const struct mapped_range *hole, uint64_t time_ns)
{
	const struct mapped_range whole = *range;
	struct mapped_account *mapped = stack_table_edit_mapped(&profile->stacks, whole.stack);
	int64_t bytes = (int64_t)(MIN(whole.end, hole->end) - MAX(whole.start, hole->start));

	series_change(&mapped->space.held, -bytes, time_ns);
	account_pass(&mapped->space, bytes, whole.born_ns, time_ns);
	count_pages(mapped, &whole, -1, time_ns);
	if (whole.resident_bytes == NOT_MEASURED)
		mapped->lagged_ns = MAX(mapped->lagged_ns, time_ns);

	struct mapped_range *above =
		span_tree_cut(process->ranges, range, sizeof(*range), hole->start, hole->end);
	struct mapped_range *below = span_tree_first(process->ranges, whole.start, hole->start);
	count_remnant(mapped, above, &whole, time_ns);
	count_remnant(mapped, below, &whole, time_ns);
	mapped->space.frees += !above - !!below;
	if (below)
		count_range(profile, whole.stack);
	if (!above)
		uncount_range(profile, whole.stack);
}

/* Unmaps what was mapped by the hole's own time. Returns the kind of that, or MAPPING_KINDS if
 * there was none. */
static enum mapping_kind punch(struct profile *profile, struct process_state *process,
			       const struct mapped_range *hole, uint64_t time_ns, bool replacing)
{
	enum mapping_kind kind = older_ranges_unmap(profile, process, hole, time_ns);
	struct mapped_range *range;

	for (uint64_t at = hole->start;
	     (range = span_tree_first(process->ranges, at, hole->end));) {
		at = range->end;
		if (range->born_ns > hole->born_ns)
			continue;
		if (replacing)
			process->replaced[process->replaced_count++ % REPLACED_RANGES] =
				(struct replaced_range){ *range, time_ns };
		kind = range->kind;
		cut(profile, process, range, hole, time_ns);
	}
	return kind;
}

/* The kind of a remap's old range, if another thread was given that before the remap's event came;
 * else MAPPING_KINDS. */
static enum mapping_kind kind_replaced(const struct process_state *process,
				       const struct mapped_range *old)
{
	for (size_t i = 0; i < REPLACED_RANGES; i++) {
		const struct replaced_range *replaced = &process->replaced[i];
		if (replaced->range.start < old->end && replaced->range.end > old->start &&
		    replaced->range.born_ns <= old->born_ns && replaced->time_ns > old->born_ns)
			return replaced->range.kind;
	}
	return MAPPING_KINDS;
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

	struct mapped_account *mapped = stack_table_edit_mapped(&profile->stacks, range.stack);
	int64_t bytes = bytes_of(&range);
	account_count_alloc(&mapped->space, bytes, (struct weight){ 1, bytes }, range.born_ns,
			    event->kind == EVENT_REMAP);
	series_change(&mapped->space.held, bytes, range.born_ns);
	mapped->kind_bytes[range.kind] += bytes;
	count_pages(mapped, &range, 1, range.born_ns);
	count_range(profile, range.stack);
	span_tree_insert(process->ranges, &range, sizeof(range));
}

static struct mapped_range range_of(uint64_t address, uint64_t size_bytes, uint64_t time_ns)
{
	size_bytes = MIN(MIN(size_bytes, BLOCK_MAX_BYTES), UINT64_MAX - address);
	return (struct mapped_range){ address, address + size_bytes, time_ns, NO_STACK_ENTRY,
				      .resident_bytes = NOT_MEASURED };
}

/* Where the System V segment at `address` ends, or `address` if none is known there. The pieces
 * that munmap has left of one were born together. */
static uint64_t segment_end(const struct process_state *process, uint64_t address)
{
	const struct mapped_range *first = span_tree_first(process->ranges, address, UINT64_MAX);
	const struct mapped_range *older =
		span_tree_first(process->older_ranges, address, address + 1);
	uint64_t end = address;

	if (older && older->kind == MAPPING_SYSTEM_V)
		return older->end;
	for (const struct mapped_range *piece = first;
	     piece && first->start == address && piece->kind == MAPPING_SYSTEM_V &&
	     piece->born_ns == first->born_ns;
	     piece = span_tree_first(process->ranges, end, UINT64_MAX))
		end = piece->end;
	return end;
}

static void take_reading(struct profile *profile, struct process_state *process,
			 const struct resident_event *reading, uint64_t time_ns)
{
	struct mapped_range read = range_of(reading->address, reading->size_bytes, time_ns);
	struct mapped_range *range = span_tree_first(process->ranges, read.start, read.end);
	if (!range || range->start != read.start || range->end != read.end ||
	    range->born_ns > time_ns)
		return;

	struct mapped_account *mapped = stack_table_edit_mapped(&profile->stacks, range->stack);
	if (range->resident_bytes == NOT_MEASURED &&
	    time_ns - range->born_ns > MAX(PROMPT_READING_NS, 1ULL << series_shift(time_ns)))
		mapped->lagged_ns = MAX(mapped->lagged_ns, time_ns);
	count_pages(mapped, range, -1, time_ns);
	range->resident_bytes = (int64_t)MIN(reading->resident_bytes, read.end - read.start);
	count_pages(mapped, range, 1, time_ns);
}

static void map(struct profile *profile, struct process_state *process, const struct event *event,
		struct mapped_range range)
{
	const struct mapping_event *mapping = &event->mapping;

	if (event->kind == EVENT_REMAP) {
		struct mapped_range old = range_of(mapping->old_address, mapping->old_size_bytes,
						   profile_time(profile, mapping->old_time_ns));
		range.kind = punch(profile, process, &old, range.born_ns, false);
		if (range.kind == MAPPING_KINDS)
			range.kind = kind_replaced(process, &old);
	}

	struct mapped_range everything =
		range_of(mapping->address, mapping->size_bytes, UINT64_MAX);
	punch(profile, process, &everything, range.born_ns, true);
	if (range.kind < MAPPING_KINDS && range.start < range.end)
		track(profile, process, event, range);
}

void ranges_apply(struct profile *profile, struct process_state *process, const struct event *event)
{
	uint64_t time_ns = profile_time(profile, event->time_ns);
	if (event->kind == EVENT_RESIDENT) {
		take_reading(profile, process, &event->resident, time_ns);
		return;
	}

	const struct mapping_event *mapping = &event->mapping;
	struct mapped_range range = range_of(mapping->address, mapping->size_bytes, time_ns);
	range.kind = mapping->kind;
	if (event->kind == EVENT_OLDER_MAPPING) {
		older_ranges_add(profile, process, range);
	} else if (event->kind == EVENT_UNMAP) {
		if (!mapping->size_bytes)
			range.end = segment_end(process, range.start);
		punch(profile, process, &range, time_ns, false);
	} else {
		map(profile, process, event, range);
	}
}

void ranges_leave(struct profile *profile, struct process_state *process, uint64_t time_ns)
{
	for (struct mapped_range *range;
	     (range = span_tree_first(process->ranges, 0, UINT64_MAX));) {
		struct mapped_account *mapped =
			stack_table_edit_mapped(&profile->stacks, range->stack);
		int64_t bytes = bytes_of(range);
		bool is_read = range->resident_bytes != NOT_MEASURED;

		series_change(&mapped->space.held, -bytes, time_ns);
		count_pages(mapped, range, -1, time_ns);
		if (profile->running_count)
			account_pass(&mapped->space, bytes, range->born_ns, time_ns);
		if (profile_keeps_remains(profile, process))
			range_count_add(&stack_table_edit_extra(&profile->stacks, range->stack)
						 ->left_mapped,
					(struct range_count){ 1, bytes,
							      is_read ? range->resident_bytes : 0,
							      is_read ? 0 : bytes });
		mapped->space.frees++;
		uncount_range(profile, range->stack);
		g_tree_remove(process->ranges, range);
	}
}
