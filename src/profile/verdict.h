/* profile/verdict.h: judges a stack by its own blocks, and a process by its memory.
 * docs/verdicts.md gives the rules. */
#pragma once
#include "profile/account.h"
#include "profile/census.h"
#include "profile/trend_window.h"

#define MIN_RISE_BYTES 64

/* What a stack's account tells. Under sampling, `steady` and `churn` speak only of its samples. */
struct stack_evidence {
	struct judgement judgement; /* never VERDICT_REPLACING */
	float most_per_hour;	    /* that its level allows */
	float swing_bytes;	    /* its level's deepest fall */
	float longest_life_ns;	    /* of a freed block */
	float grain_bytes;	    /* the variance that sampling adds for a byte; 0 if none */
	float in_per_hour;	    /* blocks */
	float going_per_hour;	    /* bytes, since it stopped allocating; 0 if it has not */
	float late_share;	    /* of its blocks; see struct refills */
	float prompt_share;
	bool has_ample_samples;	  /* so that a leak would have shown */
	bool is_seen_in_glimpses; /* a buffer, only at some of its sizes */
	bool frees;		  /* lately */
};

struct stack_evidence evidence_of_account(const struct account *account,
					  const struct trend_window *window,
					  const struct coverage *coverage);

/* A stack may have had no sample lately only because the interval has risen. `exposure` is the
 * profile's at the window's time. */
void evidence_add_silence(struct stack_evidence *evidence, const struct account *account,
			  const struct trend_window *window, double exposure);

/* Blocks that come and go can drown a leak in the level, but not among the blocks that are left.
 * `counted_ns` is when those were counted. */
void evidence_add_survivors(struct stack_evidence *evidence, const struct live_count *live,
			    uint64_t counted_ns, const struct trend_window *window);

struct judgement verdict_of_account(const struct account *account,
				    const struct trend_window *window,
				    const struct coverage *coverage);
struct judgement verdict_of_memory(const struct series *anon, const struct trend_window *window);

static inline struct judgement doubted(struct judgement judgement, enum doubt doubt)
{
	return (struct judgement){ VERDICT_UNKNOWN, doubt, .per_hour = judgement.per_hour };
}

/* A slope that cannot be told from noise is reported as 0. */
struct trend trend_of(struct judgement judgement);
