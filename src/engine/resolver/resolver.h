/* engine/resolver/resolver.h: the thread that does for stacks whatever needs a file, so that the
 * drain does not have to wait. */
#pragma once
#include "engine/resolver/stack_resolver.h"

struct resolver *resolver_start(struct resolver_mailbox *mailbox, struct resolver_parts parts);
void resolver_stop(struct resolver *resolver); /* reads the messages that are left, and frees it */
