/* engine/resolver/stack_resolver.h: turns one image's addresses into frames, as of the moment of
 * each record, and teaches BPF the rules that it lacked. */
#pragma once
#include "engine/shared/messages.h"

struct resolver_parts {
	struct modules *modules;
	struct rule_cache rules;
	volatile struct hw_target *targets; /* by slot */
	struct quota *kept_copies;
	struct event_log *log; /* or NULL */
	struct drain_mailbox *drain;
	struct control_mailbox *control;
};

/* Takes ownership of a reference to the process. */
struct stack_resolver *stack_resolver_new(const struct resolver_parts *parts,
					  const struct image *image, struct process *process);
void stack_resolver_free(struct stack_resolver *stacks);

/* Takes ownership of a record that was allocated with g_malloc. */
void stack_resolver_take(struct stack_resolver *stacks, struct hw_header *record);

void stack_resolver_add_code(struct stack_resolver *stacks, const GArray *code_ranges);
void stack_resolver_rescan(struct stack_resolver *stacks);
void stack_resolver_poll(struct stack_resolver *stacks);
void stack_resolver_check_pages(struct stack_resolver *stacks, GArray *checks); /* takes them */
