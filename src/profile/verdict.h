/* profile/verdict.h: tells growth from noise in a series. docs/figures.md gives the rules. */
#pragma once
#include "profile/account.h"

#define NS_PER_HOUR 3.6e12

/* The intervals of every series that verdicts cover. */
struct trend_window {
	uint64_t now_ns;
	unsigned before; /* from here to `first` shows how the level usually moves */
	unsigned first;
	unsigned end; /* equal to `first` if it is too early to tell */
};

/* The latter half of a run of which what follows `until_ns` is left out. */
struct trend_window window_choose(uint64_t now_ns, uint64_t until_ns);
/* The part of it that comes after `time_ns`. */
struct trend_window window_after(struct trend_window window, uint64_t time_ns);
uint64_t window_start_ns(const struct trend_window *window);
double window_hours(const struct trend_window *window);

struct judgement {
	enum verdict verdict; /* never VERDICT_REPLACING */
	bool in_steps;	      /* it grows as a vector does */
	float per_hour;	      /* the slope, whatever the verdict */
};

struct judgement verdict_of_account(const struct account *account,
				    const struct trend_window *window,
				    const struct coverage *coverage);
struct judgement verdict_of_memory(const struct series *anon, const struct trend_window *window);
double series_per_hour(const struct series *series, const struct trend_window *window);

/* A slope that cannot be told from noise is reported as 0. */
struct trend trend_of(struct judgement judgement);
