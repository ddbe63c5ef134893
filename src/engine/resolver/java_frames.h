/* engine/resolver/java_frames.h: one image's Java frames, read from its HotSpot JVM. */
#pragma once
#include "modules/modules.h"
#include "profile/event.h"

bool is_jvm(const struct module *module);

/* For a JVM that has begun to run generated code. `library` is the code of its libjvm.so, and
 * `jit` the module that gets the names. One that cannot be read gets a notice. */
struct java_frames *java_frames_new(struct process *process, const struct code_range *library,
				    struct module *jit);
void java_frames_free(struct java_frames *java); /* accepts NULL */

/* Leaves `rule` alone if the code is not the JVM's, or cannot be read. */
void java_frames_rule(struct java_frames *java, uint64_t pc, struct hw_rule *rule);

/* Puts lines of Java in place of the JVM's frames. `frames` has room for HW_MAX_FRAMES. */
void java_frames_name(struct java_frames *java, struct frame *frames, struct stack_event *stack);

void java_frames_poll(struct java_frames *java);

/* Whether rules and stacks from before the last call may be wrong now. */
bool java_frames_take_change(struct java_frames *java);
