/* A profile, and short ways to tell it what happened. Stack id N stands for frames whose innermost
 * has offset N, unless a test names it otherwise. */
#pragma once
#include "profile/kind_tally.h"
#include <criterion/criterion.h>

#include "base/clock.h"
#include "profile/profile.h"
#include "snapshot/figures.h"

#define RIG_START_NS (1000 * NS_PER_S)
#define RIG_EXACT ((struct coverage){ .max_size_bytes = UINT64_MAX })
#define RIG_SAMPLED(bytes)                                                                         \
	((struct coverage){ .sample_bytes = (bytes), .max_size_bytes = UINT64_MAX })

struct rig {
	struct allowance allowance;
	struct profile *profile;
	/* What the next event is stamped with. Each moves the time on by a nanosecond. */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t now_ns;	 /* since the start */
	int64_t departed_blocks; /* expected to be neither freed nor live */
	uint64_t looked_ns;
	/* The latest survey's. */
	struct process_snapshot *process;
	GArray *frames;
};

struct rig *rig_new(struct coverage coverage);
void rig_destroy(struct rig *rig); /* checks that the whole allowance is given back */
DEFINE_AUTO(struct rig, rig_destroy)

void rig_send(struct rig *rig, struct event event);
void rig_block(struct rig *rig, enum event_kind kind, uint64_t address, uint64_t size_bytes,
	       uint64_t stack_id);
void rig_alloc(struct rig *rig, uint64_t address, uint64_t size_bytes, uint64_t stack_id);
void rig_free(struct rig *rig, uint64_t address);
void rig_defer_free(struct rig *rig, uint64_t address, uint64_t time_ns);
void rig_name(struct rig *rig, uint64_t stack_id, uint64_t site);
void rig_name_sites(struct rig *rig, uint64_t count); /* ids 1 to count */
void rig_tick(struct rig *rig, uint64_t anon_bytes);
void rig_lose_frees(struct rig *rig);
void rig_end(struct rig *rig);

/* Both check that the snapshot's figures agree with each other. */
const struct process_snapshot *rig_survey(struct rig *rig);
const struct process_snapshot *rig_finish(struct rig *rig, struct survey *survey);

/* 0 for a stack that is not known. */
uint64_t rig_site(const struct rig *rig, uint32_t node);
const struct stack_stats *rig_stack(const struct rig *rig, uint64_t site);
const struct mapping_stats *rig_mapping(const struct rig *rig, uint64_t site);
const struct thread_stats *rig_thread(const struct rig *rig, uint32_t tid);

struct rig_seen {
	uint64_t address;
	struct counted_block block; /* without `tracked` */
};

/* A look that finds these blocks. It takes a nanosecond. */
void rig_look(struct rig *rig, const GArray *seen);
