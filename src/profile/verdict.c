#include "profile/verdict.h"

#include "base/clock.h"

#define MIN_ANON_RISE_BYTES (128 << 10)
#define MIN_RISE_OF_MEMORY 0.001
#define SHORT_RUN_NS (15 * NS_PER_S)
#define SERIES_ROUNDING (1.0 / 16384)
#define BEAT_OF_PASSING 0.05
#define CHANCE_SIGMAS 3.5

/* With so many, a stack that loses this share of its blocks has all but surely lost a sampled one.
 */
#define SLIGHT_LEAK_SHARE (1.0 / 200)
#define AMPLE_SAMPLES 1500
#define LEAST_SURVIVING_SAMPLES 8

#define MIN_VECTOR_BYTES 4096
#define LARGE_VECTOR_BYTES (1 << 20)

#define MIN_CHURN_ALLOCS 100
#define MAX_CHURN_KEPT 0.02

static double last_level(const struct curve *curve)
{
	return curve->levels[curve->count - 1];
}

/* A vector that fills at a steady rate doubles once in the latter half of its life, so its level
 * shows a single step. What tells is the run of ever larger blocks, of which it keeps the last. */
static bool is_vector(const struct account *account, const struct curve *curve,
		      const struct trend_window *window)
{
	const struct size_steps *steps = &account->steps;
	double largest = (double)account->max_size_bytes, held = last_level(curve);
	uint64_t last_interval_ns = window_end_ns(window) - window_interval_ns(window);
	/* The means may not show the latest step yet. */
	double least = steps->last_ns < (double)last_interval_ns ? 0.8 * largest : 0.2 * largest;

	return largest >= MIN_VECTOR_BYTES &&
	       steps->count >= (largest < LARGE_VECTOR_BYTES ? 3 : 2) && held >= least &&
	       held <= 8 * largest && curve_setback(curve) <= held / 2;
}

/* Each step comes when the block before is full, which gives the rate of filling. */
static struct judgement judge_vector(const struct account *account, struct judgement of_level,
				     const struct trend_window *window)
{
	const struct size_steps *steps = &account->steps;
	double last_hours = window_running_hours(window, (uint64_t)steps->last_ns);
	double gap_hours = last_hours - window_running_hours(window, (uint64_t)steps->previous_ns);
	double waited_hours = window_running_hours(window, window->now_ns) - last_hours;
	double full_bytes = steps->outgrown_bytes;
	bool is_recent = steps->last_ns >= (double)window_start_ns(window);

	/* The step before was not seen. */
	if (gap_hours <= 0 || full_bytes == 0)
		return is_recent && steps->count == 2 ? doubted(of_level, DOUBT_UNSETTLED)
						      : of_level;

	double factor = MIN((double)account->max_size_bytes / full_bytes, 4);
	double due_hours = factor * gap_hours;
	if (waited_hours > 2 * due_hours)
		return of_level;
	/* One that took a moment to fill may be full. */
	if (waited_hours > 1.25 * due_hours || due_hours < window_hours(window) / 4)
		return doubted(of_level, DOUBT_UNSETTLED);
	return (struct judgement){ VERDICT_GROWING, DOUBT_NONE, true,
				   (float)(full_bytes * (1 - 1 / factor) / gap_hours) };
}

static bool churns(const struct account *account, const struct curve *curve,
		   const struct trend_window *window)
{
	double allocated = (double)account->alloc_bytes, kept = 0;

	for (unsigned i = curve->first; i < curve->count; i++)
		kept += curve->levels[i] / (curve->count - curve->first);
	return account->allocs >= MIN_CHURN_ALLOCS &&
	       account->deaths.last_ns >= window_start_ns(window) &&
	       kept <= allocated * MIN(MAX_CHURN_KEPT, (double)NS_PER_S / (double)window->now_ns);
}

static double grain_bytes(const struct account *account, const struct coverage *coverage)
{
	uint64_t typical = MAX(account->alloc_bytes / MAX(account->allocs, 1), 1);
	double chance = sample_chance(coverage, typical);
	return (double)typical / chance * (1 - chance);
}

static bool are_ample(const struct account *account, double grain)
{
	return grain * (double)CLAMP(account->allocs, 1, AMPLE_SAMPLES) <=
	       (double)account->alloc_bytes;
}

/* A buffer that is resized is sampled anew each time, and may have grown while it was not. */
static bool is_seen_in_glimpses(const struct account *account, const struct coverage *coverage)
{
	double typical = (double)account->alloc_bytes / (double)MAX(account->allocs, 1);
	double samples = (double)account->allocs * sample_chance(coverage, (uint64_t)typical);

	return account->steps.resizes && account->max_size_bytes >= MIN_VECTOR_BYTES &&
	       sample_chance(coverage, account->max_size_bytes / 4) < 0.99 &&
	       samples < AMPLE_SAMPLES;
}

static struct level_nature nature_of(const struct account *account, const struct curve *curve,
				     const struct trend_window *window, double grain)
{
	double held = (double)account->held.level, rise = last_level(curve) - curve->levels[0];
	double allocated = (double)account->alloc_bytes;
	bool frees = account->frees && account->deaths.last_ns >= window_before_ns(window);
	/* A buffer that is resized frees a block each time, and yet only grows. */
	bool is_one_buffer = held > 0 && held == (double)account->max_size_bytes;

	/* Each sample that comes or goes adds noise, until all that are live have been replaced. */
	double sampled = !frees ? fabs(rise) : 2 * MIN(allocated, last_level(curve) + grain);
	struct level_nature nature = {
		.floor = MAX(MIN_RISE_BYTES, 4 * SERIES_ROUNDING * last_level(curve)),
		.rounding = SERIES_ROUNDING * last_level(curve),
		.grain = grain,
		.chance_rise = CHANCE_SIGMAS * sqrt(grain * sampled),
		.can_fall = frees && !is_one_buffer,
		.can_rise = account->in_marks.last_ns >= (float)window_before_ns(window),
	};

	/* A swing whose period is near that of the intervals beats against them. */
	if (account->deaths.last_ns >= window_before_ns(window) && !is_one_buffer)
		nature.chance_rise +=
			BEAT_OF_PASSING * account->passed_area / (double)window->now_ns;
	return nature;
}

static struct judgement judge_account(const struct account *account, const struct curve *curve,
				      struct level_nature nature, const struct trend_window *window,
				      const struct coverage *coverage)
{
	struct judgement judgement = curve_judge(curve, nature);
	bool is_unsettled = judgement.doubt == DOUBT_UNSETTLED;

	if (judgement.verdict != VERDICT_STEADY && !is_unsettled)
		return judgement;
	if (is_seen_in_glimpses(account, coverage))
		judgement = doubted(judgement, DOUBT_FEW_SAMPLES);
	if (is_vector(account, curve, window) &&
	    sample_chance(coverage, account->max_size_bytes) > 0.85)
		return judge_vector(account, judgement, window);
	if (judgement.verdict == VERDICT_STEADY && churns(account, curve, window))
		judgement.verdict = VERDICT_CHURN;
	if (is_unsettled && coverage_is_sampled(coverage) &&
	    last_level(curve) - curve->levels[0] < nature.chance_rise)
		judgement.doubt = DOUBT_FEW_SAMPLES;
	return judgement;
}

static double going_per_hour(const struct account *account, const struct curve *curve,
			     const struct trend_window *window)
{
	double stopped_hours = window_running_hours(window, (uint64_t)account->in_marks.last_ns);
	unsigned from = curve->first;

	while (from < curve->count && curve->hours[from] < stopped_hours)
		from++;
	return from + LEAST_POINTS > curve->count ? 0 : MAX(-curve_slope(curve, from).per_hour, 0);
}

struct stack_evidence evidence_of_account(const struct account *account,
					  const struct trend_window *window,
					  const struct coverage *coverage)
{
	struct curve curve = series_curve(&account->held, window);
	if (curve.count < curve.first + LEAST_POINTS)
		return (struct stack_evidence){ .judgement.doubt = DOUBT_TOO_EARLY };

	struct coverage own = account_coverage(account, coverage);
	double grain = grain_bytes(account, &own), allocs = (double)MAX(account->allocs, 1);
	struct level_nature nature = nature_of(account, &curve, window, grain);
	double allocated = (double)account->alloc_bytes;
	struct allocs_since lately = account_allocs_lately(account, window->now_ns);
	double lately_hours = window_running_hours(window, window->now_ns) -
			      window_running_hours(window, lately.time_ns);

	return (struct stack_evidence){
		.judgement = judge_account(account, &curve, nature, window, &own),
		.swing_bytes = (float)curve_setback(&curve),
		.most_per_hour = (float)curve_most_per_hour(&curve),
		.longest_life_ns = (float)account->deaths.max_lifetime_ns,
		.grain_bytes = (float)grain,
		.in_per_hour = lately_hours > 0 ? (float)(lately.allocs / lately_hours) : 0,
		.late_share = (float)(account->refills.late / allocs),
		.prompt_share = (float)(account->refills.prompt / allocs),
		.has_ample_samples = are_ample(account, grain) &&
				     nature.chance_rise <= SLIGHT_LEAK_SHARE * allocated,
		.going_per_hour = (float)going_per_hour(account, &curve, window),
		.is_seen_in_glimpses = is_seen_in_glimpses(account, &own),
		.frees = account->frees && account->deaths.last_ns >= window_before_ns(window),
	};
}

void evidence_add_silence(struct stack_evidence *evidence, const struct account *account,
			  const struct trend_window *window, double exposure)
{
	double silent_ns = (double)window->now_ns - account->in_marks.last_ns;
	if (evidence->judgement.verdict == VERDICT_GROWING || exposure <= account->exposure ||
	    silent_ns < (double)window_interval_ns(window))
		return;

	double interval = MIN(silent_ns / (exposure - account->exposure), 1 << HW_COARSEST_SHIFT);
	double grain = grain_bytes(account,
				   &(struct coverage){ .sample_bytes = (uint64_t)ceil(interval) });
	if (grain <= evidence->grain_bytes)
		return;
	evidence->grain_bytes = (float)grain;
	evidence->has_ample_samples &= are_ample(account, grain);
}

/* The bytes that were born before each time and are still live. */
static struct curve survivors_curve(const struct live_count *live, unsigned parts,
				    uint64_t counted_ns, const struct trend_window *window)
{
	struct curve curve = { 0 };
	double bytes = 0;

	for (unsigned i = 1; i < parts; i++) {
		uint64_t time_ns = counted_ns / BIRTH_PARTS * (i + 1);
		double hours = window_running_hours(window, time_ns);
		bytes += live->born_bytes[i];
		if (time_ns <= window_end_ns(window) &&
		    (!curve.count || hours > curve.hours[curve.count - 1]))
			curve_add(&curve, hours, bytes);
	}
	curve.first = curve.count / 3;
	return curve;
}

void evidence_add_survivors(struct stack_evidence *evidence, const struct live_count *live,
			    uint64_t counted_ns, const struct trend_window *window)
{
	struct judgement *judgement = &evidence->judgement;
	if (!evidence->frees || !live->blocks || judgement->in_steps ||
	    judgement->verdict == VERDICT_SHRINKING)
		return;

	/* The youngest blocks may yet be freed. */
	double young = ceil(evidence->longest_life_ns / ((double)counted_ns / BIRTH_PARTS));
	bool are_kept = young <= BIRTH_PARTS / 4.0;
	struct curve curve =
		survivors_curve(live, BIRTH_PARTS - (are_kept ? (unsigned)young : BIRTH_PARTS / 4),
				counted_ns, window);
	struct judgement kept = curve_judge(
		&curve, (struct level_nature){
				.floor = MIN_RISE_BYTES,
				.chance_rise = LEAST_SURVIVING_SAMPLES * evidence->grain_bytes +
					       BEAT_OF_PASSING * evidence->swing_bytes,
			});
	if (kept.verdict == VERDICT_STEADY || kept.doubt == DOUBT_TOO_EARLY)
		return;

	/* In a cache that evicts at random, the old are fewer than the young. */
	double per_hour = curve_slope(&curve, 0).per_hour;
	bool is_even = are_kept || curve_slope(&curve, curve.count / 2).per_hour < 1.15 * per_hour;
	if (!is_even || evidence->most_per_hour < 0.7 * per_hour)
		return;
	bool settles = judgement->verdict == VERDICT_UNKNOWN && evidence->grain_bytes == 0;
	if (kept.verdict == VERDICT_GROWING && (are_kept || settles))
		*judgement = kept;
	else if (are_kept && judgement->verdict != VERDICT_GROWING)
		*judgement = doubted(kept, evidence->grain_bytes > 0 ? DOUBT_FEW_SAMPLES
								     : DOUBT_UNSETTLED);
}

struct judgement verdict_of_account(const struct account *account,
				    const struct trend_window *window,
				    const struct coverage *coverage)
{
	return evidence_of_account(account, window, coverage).judgement;
}

/* Most programs give no pages back, so a few steps count as they do for a stack that never frees.
 */
struct judgement verdict_of_memory(const struct series *anon, const struct trend_window *window)
{
	struct curve curve = series_curve(anon, window);
	double floor = MAX(MIN_ANON_RISE_BYTES, MIN_RISE_OF_MEMORY * (double)anon->level);

	struct level_nature nature = { .floor = floor,
				       .rounding = SERIES_ROUNDING * (double)anon->level };
	struct judgement judgement = curve_judge(&curve, nature);

	/* A slow rise takes a while to pass the floor. */
	nature.floor = floor * (double)window->now_ns / SHORT_RUN_NS;
	if (judgement.verdict == VERDICT_STEADY && window->now_ns < SHORT_RUN_NS &&
	    curve_judge(&curve, nature).verdict == VERDICT_GROWING)
		return doubted(judgement, DOUBT_UNSETTLED);
	return judgement;
}

struct trend trend_of(struct judgement judgement)
{
	if (judgement.verdict == VERDICT_UNKNOWN)
		return UNKNOWN_TREND;
	if (judgement.verdict != VERDICT_GROWING && judgement.verdict != VERDICT_SHRINKING)
		return (struct trend){ judgement.verdict, 0 };
	return (struct trend){ judgement.verdict, llround(CLAMP(judgement.per_hour, -4e18, 4e18)) };
}
