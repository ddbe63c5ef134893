/* support/slot_edits.h: inputs that are edits to a made heap, of the versions from `first` up to
 * `end`. Whatever they are, the walk ends, and keeps walkers/walker.h's promises. */
#pragma once
#include "support/made_slots.h"

bool slot_edits_try(enum made_slots_version first, enum made_slots_version end, const uint8_t *data,
		    size_t size);
void slot_edits_seed(enum made_slots_version first, enum made_slots_version end);
