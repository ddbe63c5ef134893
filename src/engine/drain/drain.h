/* engine/drain/drain.h: the thread that empties the streams and owns the profiles.
 * Nothing that runs on it may wait for anything. */
#pragma once
#include "engine/drain/dispatch.h"

struct drain;

/* It reads the mailbox's streams, each in its own order. */
int drain_start(struct drain_mailbox *mailbox, struct dispatch_parts parts, struct error *err,
		struct drain **out);
void drain_stop(struct drain *drain); /* reads the messages that are left, and frees it */
