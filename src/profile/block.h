/* profile/block.h: a block in the live set, and what it stands for when it is a sample. */
#pragma once
#include <math.h>

#include "base/table.h"
#include "heapwatch/pace.h"
#include "snapshot/snapshot.h"

#define BLOCK_MAX_BYTES ((1ULL << 48) - 1)
#define NO_CPU 0x3fffU

struct __attribute__((packed, aligned(4))) block {
	uint64_t address;
	uint64_t born_ns; /* since the start of the run */
	uint64_t size_bytes : 48;
	uint64_t cpu : 14;
	uint64_t uncertain : 1;
	uint64_t survey_parity : 1; /* differs from the profile's until a survey has counted it */
	uint32_t stack : 27;	    /* its entry in the stack table */
	uint32_t sample_shift : 5;  /* as in its event */
};
_Static_assert(sizeof(struct block) == 28,
	       "a table that is 70% full spends under 48 bytes a block");

struct weight {
	int64_t blocks;
	int64_t bytes;
};

/* A weighted mean of the intervals that blocks were sampled at. */
struct interval_mean {
	double weight;
	double sum;
};

static inline void interval_mean_add(struct interval_mean *mean, uint64_t interval_bytes,
				     double weight)
{
	mean->weight += weight;
	mean->sum += weight * (double)interval_bytes;
}

static inline uint64_t interval_mean_or(struct interval_mean mean, uint64_t otherwise)
{
	return mean.weight > 0 ? (uint64_t)llround(mean.sum / mean.weight) : otherwise;
}

/* The chance that a block of this size is tracked. */
static inline double chance_at_interval(uint64_t interval_bytes, uint64_t size_bytes)
{
	return interval_bytes ? -expm1(-(double)MAX(size_bytes, 1) / (double)interval_bytes) : 1;
}

static inline double sample_chance(const struct coverage *coverage, uint64_t size_bytes)
{
	return chance_at_interval(coverage->sample_bytes, size_bytes);
}

static inline uint64_t block_interval(const struct coverage *coverage, const struct block *block)
{
	return hw_interval(coverage->sample_bytes, block->sample_shift);
}

static inline double block_chance(const struct coverage *coverage, const struct block *block)
{
	return chance_at_interval(block_interval(coverage, block), block->size_bytes);
}

/* Whole numbers that depend only on the block, so its free takes away just what it added. They
 * are rounded up or down by a hash, which keeps their sums unbiased. */
static inline struct weight block_weight(const struct coverage *coverage, const struct block *block)
{
	if (!coverage_is_sampled(coverage))
		return (struct weight){ 1, (int64_t)block->size_bytes };

	double blocks = 1 / block_chance(coverage, block);
	double dither = (double)(table_hash(block->born_ns ^ block->address) >> 48) / 65536;
	return (struct weight){ (int64_t)(blocks + dither),
				(int64_t)(blocks * (double)block->size_bytes + dither) };
}

static inline unsigned size_class_of(uint64_t size_bytes)
{
	return size_bytes ? MIN(64 - __builtin_clzll(size_bytes), SIZE_CLASSES - 1) : 0;
}
