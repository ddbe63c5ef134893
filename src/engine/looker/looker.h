/* engine/looker/looker.h: the thread that looks at the targets' memory, one look at a time.
 * It reads files and whole heaps, so no other thread of the engine waits long for it. */
#pragma once
#include "engine/shared/look_job.h"
#include "engine/shared/options.h"

struct looker_parts {
	const struct engine_options *options;
	struct memory_use *memory;
	struct drain_mailbox *drain;
	struct resolver_mailbox *resolver;
	struct control_mailbox *control;
};

struct looker *looker_start(struct looker_mailbox *mailbox, struct looker_parts parts);
void looker_stop(struct looker *looker); /* after the jobs so far, so cancel those first */
