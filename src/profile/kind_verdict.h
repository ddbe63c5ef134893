/* profile/kind_verdict.h: judges one stack by the counts of its kinds. */
#pragma once
#include "profile/stack_kinds.h"

/* Shares of what a stack keeps. */
#define FEW_WENT 0.1
#define LEAST_NET 0.02
#define MOST_NET_OF_REPLACING 0.05
#define PLAIN_NET 0.5

#define HIDDEN_SAMPLES 6 /* a rise of so many has all but surely been sampled */
#define WANTED_SAMPLES 20
#define WANTED_LOOKS 8

static inline struct judgement judged(enum verdict verdict, double per_hour)
{
	return (struct judgement){ verdict, .per_hour = (float)per_hour };
}

static inline double block_bytes(const struct stack_stats *stats)
{
	const struct usage *usage = &stats->usage;
	double bytes = usage->live_bytes > usage->peak_bytes / 2
			       ? (double)usage->live_bytes / (double)usage->live_blocks
			       : (double)usage->alloc_bytes / (double)usage->allocs;
	return MAX(bytes, 1);
}

static inline bool is_near(double rate, double wanted, double error)
{
	return fabs(rate - wanted) <= 0.1 * fabs(wanted) + 2.5 * error;
}

/* `plain` is a rate that needs no more proof: the stack is seen to keep twice as much. */
struct judgement kinds_judge_net(const struct curve *net, bool can_fall, double plain_per_hour);

/* Whether it rises by less than this at most. */
bool kinds_are_level(const struct curve *curve, double most_per_hour);

struct judgement kinds_judge_stack(const struct kind_looks *looks, const struct suspect *suspect,
				   const struct stack_kinds *kinds);

/* A holder that loses as many blocks as it gets, or as many bytes, may be a cache whose entries
 * have changed in size. */
struct judgement kinds_judge_across_sizes(const struct suspect *suspect,
					  const struct stack_kinds *kinds, struct judgement net);
