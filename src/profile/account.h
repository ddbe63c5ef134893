/* profile/account.h: the running figures of one stack, which can be added to another's. */
#pragma once
#include "profile/block.h"
#include "profile/series.h"

/* What freed blocks tell. Each is compared with the one freed before it. Counts that are never
 * weighted have 48 bits, which last a year at ten million a second. */
struct deaths {
	int64_t count; /* those whose free was seen */
	int64_t migrated_cpu;
	uint64_t temporary : 48;
	uint64_t last_alloc_cpu : 16;
	uint64_t overlaps : 48;
	uint64_t last_free_cpu : 16;
	/* `first` is for comparing with the last of another account, when the two turn out to be
	 * one stack's. */
	uint64_t same_alloc_cpu : 48;
	uint64_t first_alloc_cpu : 16;
	uint64_t same_free_cpu : 48;
	uint64_t first_free_cpu : 16;
	uint64_t first_born_ns;
	uint64_t last_ns;
	uint64_t min_lifetime_ns;
	uint64_t max_lifetime_ns;
	double total_lifetime_ns;
} __attribute__((packed, aligned(4)));

/* The times at which a block was much larger than any before it, as a growing vector's are. */
struct size_steps {
	float last_ns;
	float previous_ns;
	float outgrown_bytes; /* the largest before the last step, or 0 */
	uint32_t count : 31;
	uint32_t resizes : 1; /* some block came of a resize */
};

/* How many blocks had been allocated when the run's length last doubled, and the time before. */
struct alloc_marks {
	float last_ns; /* of the latest allocation, to which the two refer */
	float allocs[2];
};

/* Blocks that were allocated after an old block was freed by the same thread. A
 * program that refills a slot does so at once. One that gets the same address long after, having
 * allocated just before that free, does its work in the other order, and refills nothing. */
struct refills {
	uint32_t prompt;
	uint32_t late;
};

/* All zeros is a stack that has done nothing. */
struct account {
	struct series held; /* bytes that are neither uncertain nor in a process that has ended */
	uint32_t peak_number;
	int64_t peak_bytes; /* `held` at the peak with that number */
	int64_t allocs;
	int64_t frees;
	int64_t alloc_bytes;
	uint64_t min_size_bytes;
	uint64_t max_size_bytes;
	double passed_area;		/* byte-nanoseconds that blocks now gone were held for */
	struct interval_mean intervals; /* see account_coverage */
	double exposure; /* the profile's, at its latest sample; see profile/exposure.h */
	struct deaths deaths;
	struct size_steps steps;
	struct alloc_marks in_marks;
	struct refills refills;
};

/* Peaks are numbered. A stack that has not changed since the latest still holds what it did then,
 * so a new peak costs nothing for each stack. */
static inline int64_t account_peak(const struct account *account, uint32_t peak_number)
{
	return account->peak_number == peak_number ? account->peak_bytes : account->held.level;
}

static inline void account_hold(struct account *account, int64_t delta_bytes, uint64_t time_ns,
				uint32_t peak_number)
{
	account->peak_bytes = account_peak(account, peak_number);
	account->peak_number = peak_number;
	series_change(&account->held, delta_bytes, time_ns);
}

static inline uint64_t time_between(uint64_t from_ns, uint64_t to_ns)
{
	return to_ns > from_ns ? to_ns - from_ns : 0;
}

static inline void account_pass(struct account *account, int64_t bytes, uint64_t born_ns,
				uint64_t time_ns)
{
	account->passed_area += (double)bytes * (double)(int64_t)time_between(born_ns, time_ns);
}

void account_count_alloc(struct account *account, uint64_t size_bytes, struct weight weight,
			 uint64_t time_ns, bool resized);

/* For a sampled block that comes or goes at that time. */
static inline void account_count_interval(struct account *account, const struct block *block,
					  struct weight weight, uint64_t time_ns)
{
	if (!block->sample_shift)
		return;
	/* A trend is of the latter part of a run, so a coarse start must soon count for nothing. */
	double squared = (double)time_ns * (double)time_ns;
	interval_mean_add(&account->intervals, 1ULL << block->sample_shift,
			  (double)weight.bytes * squared * squared);
}

/* The coverage with the one interval that would make this stack's level as noisy as it has lately
 * been: the mean over the bytes that came and went. */
static inline struct coverage account_coverage(const struct account *account,
					       const struct coverage *coverage)
{
	struct coverage own = *coverage;
	own.sample_bytes = interval_mean_or(account->intervals, coverage->sample_bytes);
	return own;
}

/* The blocks that were allocated in the last half to three quarters of the run. */
struct allocs_since {
	uint64_t time_ns;
	double allocs;
};

struct allocs_since account_allocs_lately(const struct account *account, uint64_t now_ns);

/* Before the block is counted. `freed_ns` is when its thread last freed an older one. */
void account_count_refill(struct account *account, uint64_t born_ns, uint64_t freed_ns,
			  bool has_its_address);

struct death {
	uint64_t time_ns;
	uint32_t cpu; /* or NO_CPU */
	bool temporary;
};

void account_count_death(struct account *account, const struct block *block, int64_t weight,
			 const struct death *death);

void account_add(struct account *sum, const struct account *other, uint32_t peak_number);

/* Fills in all but the stack's identity, its trend and what its live blocks tell. */
void account_report(const struct account *account, const struct coverage *coverage,
		    uint32_t peak_number, struct stack_stats *stats);
