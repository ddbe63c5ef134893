/* engine/drain/dispatch.h: the drain's state. Each record goes to its image's profile, to the
 * resolver or to the control thread. */
#pragma once
#include "engine/shared/memory_use.h"
#include "engine/shared/options.h"

struct dispatch_parts {
	const struct engine_options *options;
	struct memory_use *memory;
	const _Atomic uint32_t *anchor_tids; /* by slot */
	struct resolver_mailbox *resolver;
	struct control_mailbox *control;
};

struct dispatch *dispatch_new(struct dispatch_parts parts);
void dispatch_free(struct dispatch *dispatch);

record_fn dispatch_record; /* its context is the dispatch */

/* Long work goes in steps. False to be called again, after the streams have had another turn. */
bool dispatch_message(struct dispatch *dispatch, struct drain_message *message);
