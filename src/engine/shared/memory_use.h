/* engine/shared/memory_use.h: what an engine holds against --max-memory.
 *
 * The profiles' share also pays for each process and for what is kept of it once it has ended, so
 * a process is taken on only while that share has room. The drain calls none of these. */
#pragma once
#include "collect/memory_shares.h"
#include "engine/shared/messages.h"

struct memory_use {
	struct memory_shares shares;
	struct drain_mailbox *drain;
	_Atomic uint64_t profiles_used_bytes; /* the drain's count, as of its last DRAIN_CHARGE */
	struct symbol_memory symbols;
	struct quota kept_copies;
	_Atomic uint64_t waiting_bytes; /* in lists of blocks, and stops' graphs, for the looker */
	_Atomic uint64_t look_bytes;	/* what the look that is under way may need */
};

void memory_use_init(struct memory_use *use, uint64_t max_memory_bytes, bool is_sampled,
		     struct drain_mailbox *drain);

/* Adds to the profiles' count, or takes from it. */
void memory_use_charge(struct memory_use *use, int64_t bytes);

/* A descendant leaves room for the processes that are watched to grow. */
int memory_use_admit(struct memory_use *use, bool is_descendant, struct error *err);

/* For whoever takes snapshots. In between, symbols also have what the profiles are far from
 * needing, and afterwards as much is unloaded as that calls for. */
void memory_use_begin_naming(struct memory_use *use);
void memory_use_end_naming(struct memory_use *use);

/* For the looker. Returns the most that a look may take, which leaves the profiles room to grow
 * meanwhile. Until it ends, symbols leave it what it is likely to need. */
uint64_t memory_use_begin_look(struct memory_use *use, uint64_t likely_bytes);
void memory_use_end_look(struct memory_use *use);

/* What neither profiles nor symbols hold now. */
uint64_t memory_use_spare_bytes(struct memory_use *use);

/* What the looker's jobs hold of that, cancelled or not. */
static inline uint64_t memory_use_of_looks(const struct memory_use *use)
{
	return use->waiting_bytes + use->look_bytes;
}

/* What a scan for leaks may take beside those, and how much of that its look may keep. If other
 * scans may follow before that look is done, the looks leave them half of what is spare. */
struct scan_memory {
	uint64_t scan_bytes;
	uint64_t look_bytes;
};
struct scan_memory memory_use_for_scan(struct memory_use *use, bool others_may_follow);
