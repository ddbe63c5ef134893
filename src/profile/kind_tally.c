#include "profile/kind_tally.h"

struct kind_count *kind_count_new(const struct block_list *list)
{
	struct kind_count *count = kind_count_empty();

	count->list = list;
	count->time_ns = list->now_ns;
	return count;
}

void kind_count_add(struct kind_count *count, struct counted_block block)
{
	const struct block_list *list = count->list;
	struct kind_level level = {
		.kind = kind_family(table_hash(block.family)) |
			kind_class_of_size(block.usable_bytes),
		.bytes = (double)block.usable_bytes,
		.blocks = 1,
	};

	if (block.tracked) {
		struct listed_stack stack =
			g_array_index(list->stacks, struct listed_stack, block.tracked->stack);
		double weight = listed_block_weight(list, block.tracked);
		bool is_new = count->previous_ns && block.tracked->born_ns > count->previous_ns;
		bool is_behind_old = is_new && block.has_old_pointer;

		level.tracked_bytes = weight * level.bytes;
		level.variance = (weight - 1) * level.tracked_bytes * level.bytes;
		kind_count_add_share(
			count,
			&(struct kind_share){
				stack_key(stack.node, stack.end), level.kind, level.tracked_bytes,
				weight * (double)block.tracked->size_bytes, level.variance, 1,
				is_new, is_behind_old && !block.has_new_pointer,
				is_behind_old && block.has_new_pointer, block.is_fresh });
	}
	kind_count_add_level(count, level);
}
