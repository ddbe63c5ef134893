/* profile/free_log.h: pairs blocks with frees that arrive out of turn.
 *
 * The latest event at an address decides whether a block is live there. This remembers what the
 * live set cannot: the last few frees, in case an earlier allocation is still on its way, and the
 * blocks that ended before their free arrived. */
#pragma once
#include "base/collections.h"
#include "base/table.h"

#define RECENT_FREES 128

enum free_state {
	FREE_MATCHED,
	FREE_UNKNOWN,
	FREE_REPEATED, /* of what its thread had just freed; not counted */
};

struct recent_free {
	uint64_t address;
	uint64_t time_ns;
	uint64_t latest_ns : 62; /* of this free and all before it */
	uint64_t state : 2;	 /* enum free_state */
};

struct free_log {
	struct recent_free recent[RECENT_FREES];
	uint32_t newest;
	uint64_t awaited_count;	 /* with those that were given up on */
	uint64_t disorder_ns;	 /* when a block last ended without its free */
	struct table awaited[2]; /* the second is older; a lost free is not awaited for ever */
};

void free_log_init(struct free_log *log, struct allowance *allowance);
void free_log_destroy(struct free_log *log);

static inline void free_log_add(struct free_log *log, uint64_t address, uint64_t time_ns,
				enum free_state state)
{
	uint64_t latest_ns = MAX(time_ns, (uint64_t)log->recent[log->newest].latest_ns);

	log->newest = (log->newest + 1) % RECENT_FREES;
	log->recent[log->newest] = (struct recent_free){ address, time_ns, latest_ns, state };
}

/* Whether a recent free at this address is stamped after `time_ns`. */
bool free_log_has_later(const struct free_log *log, uint64_t address, uint64_t time_ns);

/* A block ended without its free. True if that had already come, and was taken for unknown. */
bool free_log_await(struct free_log *log, uint64_t address, int64_t bytes, uint64_t now_ns);

/* True, with the block's bytes, if this free was awaited. */
bool free_log_claim(struct free_log *log, uint64_t address, uint64_t time_ns, int64_t *bytes);
