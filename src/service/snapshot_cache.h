/* service/snapshot_cache.h: the latest snapshot of each profiled process, for whoever asks. Thread-safe,
 * and nothing slow happens under its lock, so no reader holds up a profiler. */
#pragma once
#include "snapshot/snapshot.h"

#define END_REASONS (END_BUDGET + 1)

struct board;

struct board *board_new(void);
void board_free(struct board *board);

void board_post(struct board *board, const char *watch, const struct snapshot *snapshot);

struct query {
	const char *watch; /* or NULL for any */
	uint32_t pid;	   /* or 0 for any */
	bool with_ended;   /* the last few to end, too */
};

struct posting {
	char *watch;
	struct process_snapshot *process;
	int64_t wall_time_ns;
};

/* struct posting, in the order that the processes were first posted. */
GArray *board_find(struct board *board, const struct query *query);

/* The same as one snapshot, which has the time of its stalest process. */
struct snapshot *board_snapshot(struct board *board, const struct query *query);

/* How many of a watch's profiles have ended for a reason, since the service started. */
uint64_t board_ended(struct board *board, const char *watch, enum end_reason reason);
