/* unwind/copies.h: puts together the copies of a process's stacks, of which BPF sends only what
 * changed since the same thread's last. A lost record leaves a hole, never stale words. */
#pragma once
#include <glib.h>

#include "base/quota.h"
#include "heapwatch/records.h"

/* A finished copy for which the quota has no room is forgotten. */
struct stack_copies *stack_copies_new(struct quota *quota);
void stack_copies_free(struct stack_copies *copies);

/* Takes over the record, which g_malloc made. */
void stack_copies_add(struct stack_copies *copies, struct hw_chunk_record *chunk);
void stack_copies_keep(struct stack_copies *copies, const struct hw_unchanged_record *unchanged);

/* The stack's struct hw_chunk_record pointers, valid until it is declared finished. */
const GPtrArray *stack_copies_of(struct stack_copies *copies, const struct hw_stack_record *stack);
void stack_copies_finish(struct stack_copies *copies, const struct hw_stack_record *stack);

/* Call it on a timer. It forgets the threads that have sent nothing for `calls` calls. */
void stack_copies_age(struct stack_copies *copies, unsigned calls);
