/* core/regions.h: works out from a core what /proc/PID/maps said. Private to this folder. */
#pragma once
#include "core/notes.h"
#include "core/segments.h"

/* struct map_entry, in address order. A file's inode is not known, and is 0. */
GArray *core_regions(const struct core_segments *segments, const struct core_notes *notes);

/* Sets the core's omitted_bytes and blank_bytes. */
void core_regions_count_missing(const struct core_segments *segments, struct core_file *core);
