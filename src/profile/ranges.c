/* The anonymous mappings of a process, as ranges that do not overlap.
 * In a stack's `mapped` account, allocs less frees is the number of its ranges. */
#include "profile/profile_state.h"

/* With its node of the tree. */
#define RANGE_COST_BYTES 96

static int compare_ends(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	uint64_t left = ((const struct range *)a)->end;
	uint64_t right = ((const struct range *)b)->end;
	return (left > right) - (left < right);
}

GTree *ranges_new(void)
{
	return g_tree_new_full(compare_ends, NULL, g_free, NULL);
}

static struct range *first_ending_after(const struct member *member, uint64_t address)
{
	GTreeNode *node = g_tree_upper_bound(member->ranges, &(struct range){ .end = address });
	return node ? g_tree_node_key(node) : NULL;
}

static void insert(struct profile *profile, struct member *member, const struct range *range)
{
	profile->allowance->used_bytes += RANGE_COST_BYTES;
	stack_book_retain(&profile->book, range->record);
	g_tree_insert(member->ranges, g_memdup2(range, sizeof(*range)), NULL);
}

static void erase(struct profile *profile, struct member *member, struct range *range)
{
	profile->allowance->used_bytes -= RANGE_COST_BYTES;
	stack_book_release(&profile->book, range->record);
	g_tree_remove(member->ranges, range);
}

/* Takes out of `range` what `hole` covers. */
static void cut(struct profile *profile, struct member *member, struct range *range,
		const struct range *hole, uint64_t time_ns)
{
	struct account *mapped = stack_book_edit_mapped(&profile->book, range->record);
	int64_t bytes = (int64_t)(MIN(range->end, hole->end) - MAX(range->start, hole->start));

	series_change(&mapped->held, -bytes, time_ns);
	account_pass(mapped, bytes, range->born_ns, time_ns);
	if (range->start < hole->start) {
		struct range below = *range;
		below.end = hole->start;
		insert(profile, member, &below);
		mapped->frees--;
	}
	if (range->end > hole->end) {
		range->start = hole->end;
	} else {
		erase(profile, member, range);
		mapped->frees++;
	}
}

/* Unmaps what was mapped by the hole's own time. True if there was any. */
static bool punch(struct profile *profile, struct member *member, const struct range *hole,
		  uint64_t time_ns, bool replacing)
{
	bool found = false;

	for (uint64_t at = hole->start; at < hole->end;) {
		struct range *range = first_ending_after(member, at);
		if (!range || range->start >= hole->end)
			break;
		at = range->end;
		if (range->born_ns > hole->born_ns)
			continue;
		if (replacing)
			member->replaced[member->replaced_count++ % REPLACED_RANGES] =
				(struct replaced_range){ *range, time_ns };
		cut(profile, member, range, hole, time_ns);
		found = true;
	}
	return found;
}

/* Whether another thread was given the old range of a remap before the remap's event came. */
static bool was_replaced(const struct member *member, const struct range *old)
{
	for (size_t i = 0; i < REPLACED_RANGES; i++) {
		const struct replaced_range *replaced = &member->replaced[i];
		if (replaced->range.start < old->end && replaced->range.end > old->start &&
		    replaced->range.born_ns <= old->born_ns && replaced->time_ns > old->born_ns)
			return true;
	}
	return false;
}

static void track(struct profile *profile, struct member *member, const struct event *event,
		  struct range range)
{
	struct stack_use use = { member->pid, event->mapping.stack_id, 0, range.born_ns };

	range.record = allowance_is_spent(profile->allowance)
			       ? NO_RECORD
			       : stack_book_find(&profile->book, &member->ids, &use);
	if (range.record == NO_RECORD) {
		profile->quality.dropped_mappings++;
		profile->quality.hit_memory_limit = true;
		return;
	}

	struct account *mapped = stack_book_edit_mapped(&profile->book, range.record);
	int64_t bytes = (int64_t)(range.end - range.start);
	account_count_alloc(mapped, bytes, (struct weight){ 1, bytes }, range.born_ns,
			    event->kind == EVENT_REMAP);
	series_change(&mapped->held, bytes, range.born_ns);
	insert(profile, member, &range);
}

static struct range range_of(uint64_t address, uint64_t size_bytes, uint64_t time_ns)
{
	size_bytes = MIN(MIN(size_bytes, BLOCK_MAX_BYTES), UINT64_MAX - address);
	return (struct range){ address, address + size_bytes, time_ns, NO_RECORD };
}

void ranges_apply(struct profile *profile, struct member *member, const struct event *event)
{
	const struct mapping_event *mapping = &event->mapping;
	uint64_t time_ns = profile_time(profile, event->time_ns);
	struct range range = range_of(mapping->address, mapping->size_bytes, time_ns);
	bool tracked = true;

	if (event->kind == EVENT_UNMAP) {
		punch(profile, member, &range, time_ns, false);
		return;
	}
	if (event->kind == EVENT_REMAP) {
		struct range old = range_of(mapping->old_address, mapping->old_size_bytes,
					    profile_time(profile, mapping->old_time_ns));
		tracked =
			punch(profile, member, &old, time_ns, false) || was_replaced(member, &old);
	}

	struct range everything = range_of(mapping->address, mapping->size_bytes, UINT64_MAX);
	punch(profile, member, &everything, time_ns, true);
	if (tracked && range.start < range.end)
		track(profile, member, event, range);
}

void ranges_leave(struct profile *profile, struct member *member, uint64_t time_ns)
{
	for (struct range *range; (range = first_ending_after(member, 0));) {
		struct account *mapped = stack_book_edit_mapped(&profile->book, range->record);
		int64_t bytes = (int64_t)(range->end - range->start);

		series_change(&mapped->held, -bytes, time_ns);
		if (profile->running_count)
			account_pass(mapped, bytes, range->born_ns, time_ns);
		if (profile_keeps_remains(profile, member)) {
			struct annex *annex = stack_book_edit_annex(&profile->book, range->record);
			annex->left_mapped.bytes += bytes;
			annex->left_mapped.count++;
		}
		mapped->frees++;
		erase(profile, member, range);
	}
}
