#include "unwind/finish.h"

struct chunk_reader {
	const GPtrArray *chunks;
	guint last_used;
};

static __u64 read_copy(void *stack, __u64 address)
{
	struct chunk_reader *copy = stack;
	guint count = copy->chunks->len;

	/* Reads go upwards, so the search nearly always ends at once. */
	for (guint tried = 0; tried < count; tried++) {
		const struct hw_chunk_record *chunk = copy->chunks->pdata[copy->last_used];
		if (address - chunk->address < HW_CHUNK_BYTES)
			return chunk->words[(address - chunk->address) / 8];
		copy->last_used = (copy->last_used + 1) % count;
	}
	return 0;
}

void unwind_finish(struct hw_stack_record *stack, const GPtrArray *chunks, rule_source_fn *rule_for,
		   void *context, __u32 *stack_pointers)
{
	struct chunk_reader copy = { .chunks = chunks };
	enum hw_walk state = HW_WALK_ON;

	while (state == HW_WALK_ON && stack->depth < HW_MAX_FRAMES) {
		struct hw_rule rule = rule_for(context, stack->regs.pc);
		if (stack_pointers)
			stack_pointers[stack->depth] = stack->regs.sp;
		stack->frames[stack->depth++] = hw_frame_word(&stack->regs, rule, read_copy, &copy);
		state = hw_unwind_step(&stack->regs, rule, read_copy, &copy);
	}
	stack->state = state == HW_WALK_ON ? HW_WALK_CUT : state;
}
