#include "profile/verdict.h"

#include "base/clock.h"

#define MIN_RUN_NS (2 * NS_PER_S)
#define MIN_INTERVALS 6

#define MIN_RISE_BYTES 64
#define MIN_RISE_OF_LEVEL 0.001
#define MIN_RISE_OF_PASSING 0.05
#define MIN_RISE_OVER_SETBACK 2
#define MIN_RISE_SIGMAS 3.5
#define MIN_LATE_SHARE 0.25
#define MAX_JUMP_SHARE 0.7
#define MIN_ANON_RISE_BYTES (128 << 10)

/* With this many samples in the window, a leak would have shown above their noise. */
#define AMPLE_SAMPLES 30

#define MIN_VECTOR_BYTES 4096
#define LARGE_VECTOR_BYTES (1 << 20)

#define MIN_CHURN_ALLOCS 100
#define MAX_CHURN_KEPT 0.02

struct trend_window window_choose(uint64_t now_ns, uint64_t until_ns)
{
	unsigned shift = series_shift(now_ns);
	struct trend_window window = { .now_ns = now_ns };

	if (now_ns >= MIN_RUN_NS) {
		window.before = ((now_ns >> shift) + 3) / 4;
		window.end = until_ns >> shift;
		window.first = MAX(window.before, MIN(window.end / 2, window.end - MIN_INTERVALS));
	}
	return window_after(window, 0);
}

struct trend_window window_after(struct trend_window window, uint64_t time_ns)
{
	unsigned next = (time_ns >> series_shift(window.now_ns)) + 1;

	window.before = MAX(window.before, next);
	window.first = MAX(window.first, next);
	if (window.end < window.first + MIN_INTERVALS - 1)
		window.end = window.first;
	return window;
}

uint64_t window_start_ns(const struct trend_window *window)
{
	return (uint64_t)window->first << series_shift(window->now_ns);
}

static double interval_hours(const struct trend_window *window)
{
	return (double)(1ULL << series_shift(window->now_ns)) / NS_PER_HOUR;
}

double window_hours(const struct trend_window *window)
{
	return (window->end - window->first) * interval_hours(window);
}

/* A change stamped after the window's time may have made the series' intervals longer. */
static void read_means(const struct series *series, const struct trend_window *window,
		       double *means)
{
	uint64_t time_ns = MAX(window->now_ns, series->changed_ns);
	unsigned doublings = series_shift(time_ns) - series_shift(window->now_ns);

	series_read(series, time_ns, means);
	for (uint64_t i = SERIES_INTERVALS; doublings && i-- > 0;)
		means[i] = means[i >> doublings];
}

static double average(const double *means, unsigned first, unsigned end)
{
	double sum = 0;
	for (unsigned i = first; i < end; i++)
		sum += means[i];
	return sum / (end - first);
}

/* By least squares. */
static double slope_per_hour(const double *means, const struct trend_window *window)
{
	double middle = (window->first + window->end - 1) / 2.0;
	double products = 0;
	double squares = 0;

	for (unsigned i = window->first; i < window->end; i++) {
		products += (i - middle) * means[i];
		squares += (i - middle) * (i - middle);
	}
	return products / squares / interval_hours(window);
}

double series_per_hour(const struct series *series, const struct trend_window *window)
{
	double means[SERIES_INTERVALS];
	read_means(series, window, means);
	return window->first < window->end ? slope_per_hour(means, window) : 0;
}

/* The deepest fall from an earlier high. */
static double setback(const double *means, unsigned first, unsigned end)
{
	double high = means[first];
	double deepest = 0;

	for (unsigned i = first; i < end; i++) {
		high = MAX(high, means[i]);
		deepest = MAX(deepest, high - means[i]);
	}
	return deepest;
}

/* One step shows in the means of two intervals. */
static double largest_jump(const double *means, unsigned first, unsigned end)
{
	double largest = 0;
	for (unsigned i = first + 1; i < end; i++)
		largest = MAX(largest, means[i] - means[MAX(i - 1, first + 1) - 1]);
	return largest;
}

/* How much a level moves with no trend behind it. */
struct noise {
	double floor_bytes;
	double passing_bytes; /* the mean level of blocks that come and go */
	double grain_bytes;   /* the variance that a byte of those adds */
	double sample_bytes;  /* the variance that a byte of any block adds */
};

static bool keeps_rising(const double *means, const struct trend_window *window,
			 const struct noise *noise)
{
	unsigned first = window->first;
	unsigned end = window->end;
	unsigned third = (end - first + 1) / 3;
	double early = average(means, first, first + third);
	double late = average(means, end - third, end);
	double rise = late - early;
	double whole = means[end - 1] - means[first];

	if (rise < noise->floor_bytes || rise < MIN_RISE_OF_LEVEL * fabs(late) ||
	    rise < MIN_RISE_OF_PASSING * noise->passing_bytes)
		return false;
	double variance =
		noise->sample_bytes * whole + 2 * noise->grain_bytes * noise->passing_bytes;
	if (whole <= 0 || whole < MIN_RISE_SIGMAS * sqrt(variance))
		return false;

	/* A warm-up levels off, and a step is over at once. */
	if (late - average(means, first + third, end - third) < MIN_LATE_SHARE * rise ||
	    largest_jump(means, first, end) > MAX_JUMP_SHARE * whole)
		return false;

	/* A like fall before the window makes this rise one tooth of a saw. A far deeper one, with
	 * an unbroken rise after it, was the end of the start-up. */
	double within = setback(means, first, end);
	double ever = setback(means, window->before, end);
	return rise >= MIN_RISE_OVER_SETBACK * ever || (within == 0 && ever > 8 * rise);
}

static struct judgement judge(const double *means, const struct trend_window *window,
			      const struct noise *noise)
{
	struct judgement judgement = { VERDICT_STEADY, false,
				       (float)slope_per_hour(means, window) };
	double mirrored[SERIES_INTERVALS];

	for (unsigned i = 0; i < SERIES_INTERVALS; i++)
		mirrored[i] = -means[i];
	struct trend_window from_first = *window;
	from_first.before = window->first;

	if (keeps_rising(means, window, noise))
		judgement.verdict = VERDICT_GROWING;
	else if (keeps_rising(mirrored, &from_first, noise) &&
		 (setback(mirrored, window->first, window->end) == 0 ||
		  keeps_rising(mirrored, window, noise)))
		judgement.verdict = VERDICT_SHRINKING;
	return judgement;
}

/* Whether the next step may yet come, if each takes twice as long as the one before. */
static bool steps_go_on(const struct size_steps *steps, const struct trend_window *window)
{
	double gap_ns = steps->last_ns - steps->previous_ns;
	double waited_ns = (double)window->now_ns - steps->last_ns;

	/* One that was filling before the attach may not be due within the window at all. */
	if (steps->last_ns < (double)window_start_ns(window))
		return waited_ns <= 2.1 * gap_ns;
	/* With no gap, the step before was not seen. */
	return waited_ns <= 4 * gap_ns || (gap_ns == 0 && steps->count == 2);
}

/* A vector that fills at a steady rate doubles once in the latter half of its life, so its level
 * shows a single step. What tells is the run of ever larger blocks, of which it keeps the last. */
static bool grows_in_steps(const struct account *account, const double *means,
			   const struct trend_window *window)
{
	const struct size_steps *steps = &account->steps;
	double largest = (double)account->max_size_bytes;
	double held = means[window->end - 1];
	uint64_t last_interval_ns = (uint64_t)(window->end - 1) << series_shift(window->now_ns);
	/* The means may not show the latest step yet. */
	double least = steps->last_ns < (double)last_interval_ns ? 0.8 * largest : 0.2 * largest;

	return largest >= MIN_VECTOR_BYTES &&
	       steps->count >= (largest < LARGE_VECTOR_BYTES ? 3 : 2) && held >= least &&
	       held <= 8 * largest && setback(means, window->before, window->end) <= held / 2 &&
	       steps_go_on(steps, window);
}

static bool churns(const struct account *account, const double *means,
		   const struct trend_window *window)
{
	double kept = average(means, window->first, window->end);
	double allocated = (double)account->alloc_bytes;

	return account->allocs >= MIN_CHURN_ALLOCS &&
	       account->deaths.last_ns >= window_start_ns(window) &&
	       kept <= allocated * MIN(MAX_CHURN_KEPT, (double)NS_PER_S / (double)window->now_ns);
}

/* Whether the samples are too few to rule out a leak that built the level at an even pace. */
static bool may_hide_a_leak(const double *means, const struct trend_window *window,
			    const struct noise *noise)
{
	double due = means[window->end - 1] * (window->end - 1 - window->first) / window->end;
	double seen = means[window->end - 1] - means[window->first];

	return due > 0 && due < AMPLE_SAMPLES * noise->sample_bytes &&
	       seen > due - 2 * sqrt(noise->sample_bytes * due);
}

static struct noise noise_of(const struct account *account, const struct trend_window *window,
			     const struct coverage *coverage)
{
	uint64_t typical = MAX(account->alloc_bytes / MAX(account->allocs, 1), 1);
	double chance = sample_chance(coverage, account->min_size_bytes);
	/* Blocks that live for much less than an interval even out within it. */
	double longest_hours = (double)account->deaths.max_lifetime_ns / NS_PER_HOUR;
	double lasting = account->deaths.count ? longest_hours / interval_hours(window) : 1;

	return (struct noise){
		.floor_bytes = MIN_RISE_BYTES,
		.passing_bytes = account->passed_area / (double)window->now_ns,
		.grain_bytes = (double)typical / sample_chance(coverage, typical) * MIN(lasting, 1),
		.sample_bytes = (double)MAX(account->min_size_bytes, 1) / chance * (1 - chance),
	};
}

struct judgement verdict_of_account(const struct account *account,
				    const struct trend_window *window,
				    const struct coverage *coverage)
{
	if (window->first == window->end)
		return (struct judgement){ .verdict = VERDICT_UNKNOWN };

	double means[SERIES_INTERVALS];
	read_means(&account->held, window, means);
	struct coverage own = account_coverage(account, coverage);
	struct noise noise = noise_of(account, window, &own);
	struct judgement judgement = judge(means, window, &noise);
	if (judgement.verdict != VERDICT_STEADY)
		return judgement;

	if (grows_in_steps(account, means, window) &&
	    sample_chance(&own, account->max_size_bytes) > 0.85) {
		double held = MAX(means[window->end - 1], (double)account->max_size_bytes);
		double gain = MAX(held - means[window->first], held / 3);
		return (struct judgement){ VERDICT_GROWING, true,
					   (float)(gain / window_hours(window)) };
	}
	if (churns(account, means, window))
		judgement.verdict = VERDICT_CHURN;
	else if (may_hide_a_leak(means, window, &noise))
		judgement.verdict = VERDICT_UNKNOWN;
	return judgement;
}

struct judgement verdict_of_memory(const struct series *anon, const struct trend_window *window)
{
	if (window->first == window->end)
		return (struct judgement){ .verdict = VERDICT_UNKNOWN };

	double means[SERIES_INTERVALS];
	read_means(anon, window, means);
	return judge(means, window, &(struct noise){ .floor_bytes = MIN_ANON_RISE_BYTES });
}

struct trend trend_of(struct judgement judgement)
{
	if (judgement.verdict == VERDICT_UNKNOWN)
		return (struct trend){ VERDICT_UNKNOWN, NOT_MEASURED };
	if (judgement.verdict == VERDICT_STEADY || judgement.verdict == VERDICT_CHURN)
		return (struct trend){ judgement.verdict, 0 };
	return (struct trend){ judgement.verdict, llround(CLAMP(judgement.per_hour, -4e18, 4e18)) };
}
