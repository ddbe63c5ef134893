/* engine/snapshots.h: takes an engine's snapshots, on the thread that wants one. One at a time. */
#pragma once
#include "engine/shared/memory_use.h"
#include "engine/shared/options.h"

struct snapshots_parts {
	const struct engine_options *options;
	struct memory_use *memory;
	struct modules *modules;
	struct mailboxes *mailboxes;
};

struct snapshots *snapshots_new(struct snapshots_parts parts);
void snapshots_free(struct snapshots *snapshots);

enum take {
	TAKE_ALL,
	TAKE_DEPARTED,
};

struct snapshot *snapshots_take(struct snapshots *snapshots, enum take take);
