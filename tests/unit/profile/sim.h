/* A simulated process: an allocator that reuses addresses as real ones do, sampling, and ticks. */
#pragma once
#include "rig.h"

enum sim_allocator {
	SIM_SIZE_CLASSES, /* a freed block goes to the next request of its class */
	SIM_FIRST_FIT,	  /* freed blocks are split and joined */
};

struct sim_block {
	uint64_t address; /* 0 for none */
	uint32_t size_bytes;
	bool tracked;
};

struct sim {
	struct rig *rig;
	GRand *random;
	struct coverage coverage;
	enum sim_allocator allocator;
	bool attached;
	uint64_t top; /* of the heap, all of which is anonymous memory */
	GHashTable *classes;
	GArray *holes;
	uint64_t large_bytes; /* large blocks have mappings of their own */
	uint64_t next_large;
};

struct sim *sim_new(struct coverage coverage, enum sim_allocator allocator, uint32_t seed);
void sim_destroy(struct sim *sim);
DEFINE_AUTO(struct sim, sim_destroy)

struct sim_block sim_alloc(struct sim *sim, uint64_t size_bytes, uint64_t site);
void sim_free(struct sim *sim, struct sim_block *block); /* accepts one that is none */
void sim_realloc(struct sim *sim, struct sim_block *block, uint64_t size_bytes, uint64_t site);
uint64_t sim_usable_bytes(const struct sim *sim, uint64_t size_bytes);
void sim_tick(struct sim *sim);
