/* profile/census.h: what is learnt by counting live blocks one by one. */
#pragma once
#include "profile/block.h"

#define BIRTH_PARTS 16

/* One stack's live blocks. */
struct live_count {
	int64_t blocks;
	int64_t bytes;
	uint64_t oldest_age_ns;
	double variance;		/* of `bytes`, under sampling */
	double born_bytes[BIRTH_PARTS]; /* by the part of the run, whatever their age */
};

/* What is not kept for each stack. */
struct census {
	int64_t class_blocks[SIZE_CLASSES];
	int64_t uncertain_blocks;
	int64_t uncertain_bytes;
	int64_t pinned_page_bytes;
};

/* Counts the blocks of one process as of `now_ns`. */
struct census_taker {
	const struct coverage *coverage;
	uint64_t now_ns;
	struct census *census;
	struct table pages; /* those already counted */
};

void census_begin(struct census_taker *taker, const struct coverage *coverage, uint64_t now_ns,
		  struct allowance *allowance, struct census *census);
void census_count(struct census_taker *taker, const struct block *block, struct live_count *live);
void census_end(struct census_taker *taker);

void live_count_add(struct live_count *sum, const struct live_count *other);
