#include "profile/range_list.h"

#include "profile/profile_state.h"

struct range_list *range_list_new(uint64_t from)
{
	struct range_list *list = g_atomic_rc_box_new0(struct range_list);
	list->from = from;
	list->ranges = ARRAY_OF(struct listed_range);
	return list;
}

static void clear_list(void *list)
{
	g_array_unref(((struct range_list *)list)->ranges);
}

void range_list_unref(struct range_list *list)
{
	if (list)
		g_atomic_rc_box_release_full(list, clear_list);
}

void range_list_fill(struct range_list *list, const struct profile *profile, uint32_t pid)
{
	const struct process_state *process =
		profile ? g_hash_table_lookup(profile->processes, GUINT_TO_POINTER(pid)) : NULL;
	const struct mapped_range *range =
		process ? span_tree_first(process->ranges, list->from, UINT64_MAX) : NULL;

	for (int i = 0; range && i < RANGE_LIST_LENGTH; i++) {
		const struct stack_table *stacks = &profile->stacks;
		struct listed_range listed = { range->start, range->end, range->resident_bytes };

		if (!stack_table_at(stacks, stack_table_follow(stacks, range->stack))->in_allocator)
			g_array_append_val(list->ranges, listed);
		range = span_tree_first(process->ranges, range->end, UINT64_MAX);
	}
	list->from = range ? range->start : 0;
	list->is_filled = true;
}
