#include "unwind/finish.h"

struct stack_copy {
	const GPtrArray *pages;
	guint last_used;
};

static __u64 read_copy(void *stack, __u64 address)
{
	struct stack_copy *copy = stack;
	guint count = copy->pages->len;

	/* Reads go upwards, so the search nearly always ends at once. */
	for (guint tried = 0; tried < count; tried++) {
		const struct hw_page_record *page = copy->pages->pdata[copy->last_used];
		if (address - page->address < HW_PAGE_BYTES)
			return page->words[(address - page->address) / 8];
		copy->last_used = (copy->last_used + 1) % count;
	}
	return 0;
}

void unwind_finish(struct hw_stack_record *stack, const GPtrArray *pages, rule_source_fn *rule_for,
		   void *context)
{
	struct stack_copy copy = { .pages = pages };
	enum hw_walk state = HW_WALK_ON;

	while (state == HW_WALK_ON && stack->depth < HW_MAX_FRAMES) {
		__u64 pc = stack->regs.pc;
		stack->frames[stack->depth++] = pc;
		state = hw_unwind_step(&stack->regs, rule_for(context, pc), read_copy, &copy);
	}
	stack->state = state == HW_WALK_ON ? HW_WALK_CUT : state;
}
