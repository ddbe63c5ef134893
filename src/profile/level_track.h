/* profile/level_track.h: the history of one level that is known only at looks, and its trend. */
#pragma once
#include "profile/verdict.h"

/* No smaller rise counts as growing, so a row that may be folded away within it is taken as 0. */
#define NEGLIGIBLE_BYTES (16 << 10)
/* Looks in the window at which a level rose, with no fall. The first is too many for `steady`. */
#define RISES_FOR_DOUBT 3
#define RISES_FOR_GROWING 4

/* Start with one of zeros. Times count from the first look. */
struct level_track {
	struct series steps;	     /* changes at each look, as a verdict needs */
	struct series ramp;	     /* changes evenly between looks: for the rate */
	struct size_steps doublings; /* rises to a new high, with no more blocks */
	int64_t highest_bytes;
	int64_t blocks;
	uint64_t known_ns; /* nothing is known before this */
	uint64_t read_ns;
	uint64_t rose_ns[RISES_FOR_GROWING]; /* the latest first */
	uint64_t fell_ns;
	uint64_t present_ns;	 /* when it was last above 0 */
	uint32_t read_intervals; /* a bit for each that has a look, as they were at read_ns */
};

/* Ignores NOT_MEASURED. */
void level_track_read(struct level_track *track, int64_t level, uint64_t now_ns);
void level_track_read_blocks(struct level_track *track, int64_t blocks, int64_t bytes,
			     uint64_t now_ns);

/* Blocks are counted to the byte, so a smaller rise of theirs counts than one of pages. */
struct trend level_track_trend(const struct level_track *track, bool is_of_blocks, uint64_t now_ns);
