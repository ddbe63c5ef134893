/* engine/snapshots.h: puts figures, facts and names together, on the thread that asks. */
#pragma once
#include "engine/parts.h"

enum take {
	TAKE_ALL,
	TAKE_DEPARTED,
};

struct snapshot *snapshots_take(struct engine *engine, enum take take);
