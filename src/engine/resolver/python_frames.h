/* engine/resolver/python_frames.h: one image's Python frames, from BPF's records to a stack. */
#pragma once
#include "heapwatch/python.h"
#include "modules/modules.h"
#include "profile/event.h"

/* The process is lent, and so is the interpreter's module, which must be of a supported build. */
struct python_frames *python_frames_new(struct modules *modules, struct process *process,
					const struct module *interpreter);
void python_frames_free(struct python_frames *python); /* accepts NULL */

/* True if BPF must send its codes again. */
bool python_frames_take_text(struct python_frames *python,
			     const struct hw_python_text_record *record);

/* Takes ownership of a record that was allocated with g_malloc, and keeps it for its stack. */
void python_frames_take_stack(struct python_frames *python, struct hw_python_stack_record *record);

/* The record that came before this stack, or NULL. Release it with g_free. */
struct hw_python_stack_record *python_frames_of(struct python_frames *python,
						const struct hw_stack_record *stack);

/* Call it on a timer. It forgets the records whose native stack was lost. */
void python_frames_age(struct python_frames *python);

/* Adds the record's frames, in place, to the stack that was made from `walked`. */
void python_frames_insert(struct python_frames *python, const struct hw_stack_record *walked,
			  const struct hw_python_stack_record *record,
			  struct frame frames[HW_MAX_FRAMES], struct stack_event *stack);

/* Whether the frame is in the greenlet module. */
bool python_frames_is_greenlet(const struct python_frames *python, const struct frame *frame);

/* Ends a stack that has all its Python frames where its greenlet starts, if it runs in one. The
 * memory above that belongs to other greenlets, so what a walk finds there are not its callers. */
void python_frames_end_greenlet(const struct python_frames *python, const struct frame *frames,
				struct stack_event *stack);
