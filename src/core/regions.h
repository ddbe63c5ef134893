/* core/regions.h: works out from a core what /proc/PID/maps said. Private to this folder. */
#pragma once
#include "core/notes.h"
#include "core/segments.h"

/* struct map_entry, in address order. A file's inode is not known, and is 0. */
GArray *core_regions(const struct core_segments *segments, const struct core_notes *notes);

/* As in struct core_file. */
struct undumped {
	uint64_t omitted_bytes;
	uint64_t blank_bytes;
};

struct undumped core_regions_undumped(const struct core_segments *segments,
				      const struct core_notes *notes, const GArray *regions);
