#include "engine/resolver/jit_frames.h"

struct frame jit_frames_unnamed(struct jit_frames *jit, uint64_t pc)
{
	if (!jit->module)
		jit->module = modules_add_jit(jit->modules, jit->process);
	return (struct frame){ jit->module->number, pc, pc };
}

bool jit_frames_refresh(struct jit_frames *jit)
{
	return jit->module && perf_map_refresh(jit->module->jit);
}

static bool is_jit(const struct jit_frames *jit, const struct frame *frame)
{
	return jit->module && frame->module == jit->module->number;
}

static bool has_jit(const struct jit_frames *jit, const struct frame *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		if (is_jit(jit, &frames[i]))
			return true;
	}
	return false;
}

/* A name is taken as it is now, because a JIT reuses its addresses. */
static void name_frame(const struct jit_frames *jit, struct frame *frame)
{
	uint32_t name = perf_map_find(jit->module->jit, frame->address);

	if (name)
		frame->offset = name | JIT_NAMED;
}

static bool is_unnamed(const struct jit_frames *jit, const struct frame *frame)
{
	return is_jit(jit, frame) && !(frame->offset & JIT_NAMED);
}

bool jit_frames_finish(struct jit_frames *jit, struct frame *frames, struct stack_event *stack)
{
	if (!has_jit(jit, frames, stack->depth))
		return false;

	bool changed = jit_frames_refresh(jit);
	for (uint32_t i = 0; i < stack->depth; i++) {
		if (is_jit(jit, &frames[i]))
			name_frame(jit, &frames[i]);
	}
	/* Where a walk by frame pointers went astray, the last words need not be code at all. */
	while (stack->end == STACK_BROKEN && stack->depth > 1 &&
	       is_unnamed(jit, &frames[stack->depth - 1]))
		stack->depth--;
	return changed;
}
