/* engine/resolver/jit_frames.h: one image's frames in code that belongs to no file. */
#pragma once
#include "modules/modules.h"
#include "profile/event.h"

struct jit_frames {
	struct modules *modules;
	struct process *process; /* borrowed */
	struct module *module;	 /* made on first use */
};

/* Stands in a stack until jit_frames_finish. */
struct frame jit_frames_unnamed(struct jit_frames *jit, uint64_t pc);

/* Names a stack's JIT frames, and may shorten it or mark it as broken. `frames` has the stack's
 * depth. Returns as jit_frames_refresh does. */
bool jit_frames_finish(struct jit_frames *jit, struct frame *frames, struct stack_event *stack);

/* Reads the perf map again. True if stacks that were named before now have other names. */
bool jit_frames_refresh(struct jit_frames *jit);
