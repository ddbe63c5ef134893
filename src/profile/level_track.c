#include "profile/level_track.h"

#include <math.h>

/* A level that is known only at looks rises in steps, and fewer than these pass for a single one.
 */
#define MIN_LOOKS_IN_WINDOW 4

static uint32_t intervals_read(const struct level_track *track, uint64_t now_ns)
{
	unsigned doublings = MIN(series_shift(now_ns) - series_shift(track->read_ns), 31);
	uint32_t intervals = 0;

	for (uint32_t rest = track->read_intervals; rest; rest &= rest - 1)
		intervals |= 1U << ((unsigned)__builtin_ctz(rest) >> doublings);
	return intervals;
}

/* Gives each interval on the way the level of its middle. */
static void ramp_to(struct series *ramp, int64_t level, uint64_t from_ns, uint64_t to_ns)
{
	unsigned shift = series_shift(to_ns);
	int64_t start = ramp->level;

	for (uint64_t at_ns = from_ns, next_ns; at_ns < to_ns && level != start; at_ns = next_ns) {
		next_ns = MIN(to_ns, ((at_ns >> shift) + 1) << shift);
		double share = ((double)(at_ns - from_ns) + (double)(next_ns - at_ns) / 2) /
			       (double)(to_ns - from_ns);
		series_change(ramp, start + llround(share * (double)(level - start)) - ramp->level,
			      at_ns);
	}
	series_change(ramp, level - ramp->level, to_ns);
}

static void note_direction(struct level_track *track, int64_t level, uint64_t now_ns)
{
	if (level < track->steps.level)
		track->fell_ns = now_ns;
	if (level <= track->steps.level)
		return;
	memmove(track->rose_ns + 1, track->rose_ns, sizeof(track->rose_ns) - sizeof(now_ns));
	track->rose_ns[0] = now_ns;
}

void level_track_read(struct level_track *track, int64_t level, uint64_t now_ns)
{
	if (level == NOT_MEASURED)
		return;
	if (!track->read_intervals)
		track->known_ns = track->read_ns = now_ns;
	else
		note_direction(track, level, now_ns);
	series_change(&track->steps, level - track->steps.level, now_ns);
	ramp_to(&track->ramp, level, track->read_ns, now_ns);
	track->read_intervals =
		intervals_read(track, now_ns) | 1U << (now_ns >> series_shift(now_ns));
	track->read_ns = now_ns;
	if (level)
		track->present_ns = now_ns;
}

/* The level as that of a stack whose one block is as large as the level has ever been. */
static struct account as_vector(const struct level_track *track)
{
	return (struct account){ .held = track->steps,
				 .allocs = track->doublings.count,
				 .max_size_bytes = track->highest_bytes,
				 .steps = track->doublings };
}

void level_track_read_blocks(struct level_track *track, int64_t blocks, int64_t bytes,
			     uint64_t now_ns)
{
	if (track->steps.level && blocks <= track->blocks) {
		struct account vector = as_vector(track);
		account_count_alloc(&vector, bytes, (struct weight){ 0 }, now_ns, false);
		track->doublings = vector.steps;
	}
	track->highest_bytes = MAX(track->highest_bytes, bytes);
	track->blocks = blocks;
	level_track_read(track, bytes, now_ns);
}

/* Enough looks, and some in each half, so that no long stretch is a guess. */
static bool is_well_read(const struct level_track *track, const struct trend_window *window)
{
	uint64_t intervals = intervals_read(track, window->now_ns);
	uint64_t within = (intervals & ((1ULL << window->end) - 1)) >> window->first;
	unsigned half = (window->end - window->first) / 2;

	return track->read_ns == window->now_ns &&
	       __builtin_popcountll(within) >= MIN_LOOKS_IN_WINDOW && within >> half &&
	       within & ((1ULL << half) - 1);
}

static struct judgement judge_as_stack(struct account account, const struct trend_window *window)
{
	return verdict_of_account(&account, window,
				  &(struct coverage){ .max_size_bytes = UINT64_MAX });
}

/* Whether it rose at so many looks in the window, also in its latter half, and never fell. */
static bool rose_throughout(const struct level_track *track, const struct trend_window *window,
			    unsigned looks)
{
	uint64_t start_ns = window_start_ns(window);

	return track->fell_ns < start_ns && track->rose_ns[looks - 1] >= start_ns &&
	       track->rose_ns[0] >= start_ns + (window->now_ns - start_ns) / 2;
}

/* For what the rule for pages calls steady. */
static enum verdict verdict_of_small_rise(const struct level_track *track,
					  const struct trend_window *window, double per_hour)
{
	bool is_rising = judge_as_stack((struct account){ .held = track->steps }, window).verdict ==
			 VERDICT_GROWING;

	if (is_rising && rose_throughout(track, window, RISES_FOR_GROWING) &&
	    per_hour * window_hours(window) > NEGLIGIBLE_BYTES)
		return VERDICT_GROWING;
	return is_rising || rose_throughout(track, window, RISES_FOR_DOUBT) ? VERDICT_UNKNOWN
									    : VERDICT_STEADY;
}

struct trend level_track_trend(const struct level_track *track, bool is_of_blocks, uint64_t now_ns)
{
	struct trend_window window = window_after(window_choose(now_ns, now_ns), track->known_ns);

	if (window.first >= window.end || !is_well_read(track, &window))
		return UNKNOWN_TREND;

	struct judgement judgement = verdict_of_memory(&track->steps, &window);
	judgement.per_hour = (float)series_per_hour(&track->ramp, &window);
	if (!is_of_blocks ||
	    (judgement.verdict != VERDICT_STEADY && judgement.doubt != DOUBT_UNSETTLED))
		return trend_of(judgement);

	struct judgement of_vector = judge_as_stack(as_vector(track), &window);
	if (judgement.verdict == VERDICT_STEADY)
		judgement.verdict = verdict_of_small_rise(track, &window, judgement.per_hour);
	return trend_of(track->doublings.count && of_vector.in_steps ? of_vector : judgement);
}
