/* engine/resolver/jit_frames.h: one image's frames in code that belongs to no file. */
#pragma once
#include "modules/modules.h"
#include "profile/event.h"

struct jit_frames {
	struct modules *modules;
	struct process *process; /* borrowed */
	struct code_range jvm;	 /* its module is NULL unless libjvm.so is mapped */

	/* Each is made on first use. */
	struct module *module;
	struct java_frames *java;
	GHashTable *v8_glue; /* by module */
};

void jit_frames_clear(struct jit_frames *jit);

/* Sees each range of code. True if it is a JIT's after all, in a file that is only memory. */
bool jit_frames_claim_code(struct jit_frames *jit, const struct code_range *range);

struct hw_rule jit_frames_rule(struct jit_frames *jit, uint64_t pc);

/* Stands in a stack until jit_frames_finish. */
struct frame jit_frames_unnamed(struct jit_frames *jit, uint64_t word);

/* Names a stack's JIT frames, and makes it the same however its code was compiled. That may change
 * its depth and its end. `frames` has room for HW_MAX_FRAMES. Returns as jit_frames_poll does. */
bool jit_frames_finish(struct jit_frames *jit, struct frame *frames, struct stack_event *stack);

/* True if stacks that were named before now have other names. */
bool jit_frames_poll(struct jit_frames *jit);
