/* unwind/finish.h: finishes a walk for which BPF lacked a rule, on a copy of the stack. */
#pragma once
#include <glib.h>

#include "heapwatch/records.h"

typedef struct hw_rule rule_source_fn(void *context, __u64 pc);

/* Appends to the stack's frames and settles its state. `chunks` holds struct hw_chunk_record
 * pointers mostly in address order, perhaps with holes. Unless `stack_pointers` is NULL, it gets
 * the low half of each new frame's. */
void unwind_finish(struct hw_stack_record *stack, const GPtrArray *chunks, rule_source_fn *rule_for,
		   void *context, __u32 *stack_pointers);
