/* profile/verdict.h: tells growth from noise in a series. docs/figures.md gives the rules. */
#pragma once
#include "profile/account.h"

#define NS_PER_HOUR 3.6e12

/* The intervals of every series that verdicts cover. */
struct window {
	uint64_t now_ns;
	unsigned before; /* from here to `first` shows how the level usually moves */
	unsigned first;
	unsigned end; /* equal to `first` if it is too early to tell */
};

/* The latter half of a run of which what follows `until_ns` is left out. */
struct window window_choose(uint64_t now_ns, uint64_t until_ns);
/* The part of it that comes after `time_ns`. */
struct window window_after(struct window window, uint64_t time_ns);
uint64_t window_start_ns(const struct window *window);
double window_hours(const struct window *window);

struct judgement {
	enum verdict verdict; /* never VERDICT_REPLACING */
	bool in_steps;	      /* it grows as a vector does */
	float per_hour;	      /* the slope, whatever the verdict */
};

struct judgement verdict_of_account(const struct account *account, const struct window *window,
				    const struct coverage *coverage);
struct judgement verdict_of_memory(const struct series *anon, const struct window *window);
double series_per_hour(const struct series *series, const struct window *window);

/* A slope that cannot be told from noise is reported as 0. */
struct trend trend_of(struct judgement judgement);
