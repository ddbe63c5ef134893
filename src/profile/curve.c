#include "profile/curve.h"

#include <math.h>

#define LEAST_STEPS 3
#define LEAST_STEPS_IN_WINDOW 2
#define LEAST_RISES_IN_A_ROW 11
#define MAX_JUMP_SHARE 0.7
#define SUSPECT_ERRORS 2.5
#define ROUGH 1.6
#define POINTS_TO_SEE_ROUGHNESS 16

struct slope curve_slope(const struct curve *curve, unsigned from)
{
	const double *x = curve->hours + from, *y = curve->levels + from;
	unsigned count = curve->count - MIN(from, curve->count);
	double mean_x = 0, mean_y = 0, products = 0, squares = 0;

	if (count < 2)
		return (struct slope){ 0 };
	for (unsigned i = 0; i < count; i++) {
		mean_x += x[i] / count;
		mean_y += (y[i] - y[0]) / count;
	}
	for (unsigned i = 0; i < count; i++) {
		products += (x[i] - mean_x) * (y[i] - y[0]);
		squares += (x[i] - mean_x) * (x[i] - mean_x);
	}
	struct slope slope = { .per_hour = products / squares, .hours = x[count - 1] - x[0] };
	if (count == 2)
		return slope;

	double drift = (y[count - 1] - y[0]) / slope.hours;
	double strayed = 0, walked = 0, turned = 0, before = 0;
	for (unsigned i = 0; i < count; i++) {
		double off = y[i] - y[0] - mean_y - slope.per_hour * (x[i] - mean_x);
		strayed += off * off;
		if (i) {
			double step = y[i] - y[i - 1] - drift * (x[i] - x[i - 1]);
			walked += step * step / (x[i] - x[i - 1]);
			turned += (off - before) * (off - before);
		}
		before = off;
	}
	slope.scatter = sqrt(strayed / (count - 2));
	slope.error = slope.scatter / sqrt(squares);
	slope.walk_error = sqrt(walked / (count - 2) / slope.hours);
	slope.roughness = strayed > 0 ? turned / strayed : 0;
	return slope;
}

static double setback_from(const struct curve *curve, unsigned from)
{
	double high = curve->levels[from];
	double deepest = 0;

	for (unsigned i = from; i < curve->count; i++) {
		high = MAX(high, curve->levels[i]);
		deepest = MAX(deepest, high - curve->levels[i]);
	}
	return deepest;
}

double curve_setback(const struct curve *curve)
{
	return setback_from(curve, 0);
}

static unsigned last_third(const struct curve *curve)
{
	return curve->count - 1 - MAX((curve->count - 1) / 3, 1);
}

double curve_most_per_hour(const struct curve *curve)
{
	struct slope whole = curve_slope(curve, 0), late = curve_slope(curve, last_third(curve));

	return MIN(whole.per_hour + 2 * whole.walk_error, late.per_hour + 3 * late.walk_error);
}

static double rise_from(const struct curve *curve, unsigned from)
{
	return curve->levels[curve->count - 1] - curve->levels[from];
}

static double hours_from(const struct curve *curve, unsigned from)
{
	return curve->hours[curve->count - 1] - curve->hours[from];
}

/* One step may show in two points, since a point may be the mean over an interval. */
static double largest_jump(const struct curve *curve, unsigned from)
{
	unsigned width = curve->count - from > 5 ? 2 : 1;
	double largest = 0;

	for (unsigned i = from + width; i < curve->count; i++)
		largest = MAX(largest, curve->levels[i] - curve->levels[i - width]);
	return largest;
}

/* A random walk with no drift passes one of these about once in two thousand times. The first
 * suits a level that strays step by step, the second one that strays about a line. */
static bool is_beyond_chance(const struct curve *curve, unsigned from)
{
	struct slope slope = curve_slope(curve, from);
	unsigned count = curve->count - from;
	double free_points = count - 2;
	bool is_rough = count >= POINTS_TO_SEE_ROUGHNESS && slope.roughness > ROUGH;

	if (count < LEAST_POINTS || slope.per_hour <= 0)
		return false;
	return rise_from(curve, from) / slope.hours > (3.8 + 28 / free_points) * slope.walk_error ||
	       slope.per_hour * slope.hours >
		       (is_rough ? 11 : 17 + 90 / free_points) * slope.scatter;
}

/* The rates before and after the middle of some points. */
struct pace {
	double early;
	double late;
	double error; /* of their difference */
};

static struct pace pace_from(const struct curve *curve, unsigned from, double grain)
{
	unsigned last = curve->count - 1, middle = (from + last + 1) / 2;
	double early_hours = curve->hours[middle] - curve->hours[from];
	double late_hours = hours_from(curve, middle);
	struct pace pace = { (curve->levels[middle] - curve->levels[from]) / early_hours,
			     rise_from(curve, middle) / late_hours, 0 };

	for (unsigned i = from + 1; i <= last; i++) {
		double hours = curve->hours[i] - curve->hours[i - 1];
		double step = curve->levels[i] - curve->levels[i - 1] -
			      (i > middle ? pace.late : pace.early) * hours;
		pace.error += step * step / hours / MAX(last - from - 2, 1);
	}
	pace.error = MAX(pace.error, grain * rise_from(curve, from) / hours_from(curve, from));
	pace.error = sqrt(pace.error * (1 / early_hours + 1 / late_hours));
	return pace;
}

static bool surely_slows(struct pace pace)
{
	return pace.late + 2 * pace.error < 0.85 * pace.early;
}

/* A fast start that is over before the window says nothing about what goes on in it. */
static bool slows(const struct curve *curve, double grain)
{
	struct pace window = pace_from(curve, curve->first, grain);
	bool is_even = window.late - 1.5 * window.error > 0.7 * window.early;

	return surely_slows(window) || (surely_slows(pace_from(curve, 0, grain)) && !is_even);
}

/* Whether what is still to come of a warm-up is too little to matter. */
static bool has_settled(const struct curve *curve)
{
	struct pace window = pace_from(curve, curve->first, 0);
	unsigned last = curve->count - 1;

	return surely_slows(window) && window.late < window.early / 2 &&
	       window.late * curve->hours[last] < 0.03 * curve->levels[last];
}

struct steps {
	unsigned count;
	unsigned in_window;
	double first_hours;
	double last_hours;
	double longest_gap_hours;
};

static struct steps steps_of(const struct curve *curve, double least)
{
	struct steps steps = { 0 };
	bool is_open = false;		   /* the point before began a step */
	double reached = curve->levels[0]; /* by the last step, so that slight rises add up */

	for (unsigned i = 1; i < curve->count; i++) {
		if (curve->levels[i] - reached <= least) {
			is_open = false;
			continue;
		}
		reached = curve->levels[i];
		if (!steps.count)
			steps.first_hours = steps.last_hours = curve->hours[i - 1];
		steps.longest_gap_hours =
			MAX(steps.longest_gap_hours, curve->hours[i] - steps.last_hours);
		steps.last_hours = curve->hours[i];
		is_open = !is_open || curve->count <= 2 * LEAST_STEPS + 1;
		steps.count += is_open;
		steps.in_window += is_open && i >= curve->first;
	}
	return steps;
}

enum rise {
	NO_RISE,
	UNSURE_RISE,
	SURE_RISE
};

/* Eleven rises in a row are about as rare by chance as what is_beyond_chance asks for. */
static bool always_rose(const struct curve *curve, double least)
{
	for (unsigned i = 1; i < curve->count; i++) {
		if (curve->levels[i] - curve->levels[i - 1] <= least)
			return false;
	}
	return curve->count > LEAST_RISES_IN_A_ROW;
}

/* Of a level that never fell. */
static enum rise rise_in_steps(const struct curve *curve, struct level_nature nature, double least)
{
	struct steps steps = steps_of(curve, least);
	double now_hours = curve->hours[curve->count - 1];
	double quiet_hours = now_hours - steps.last_hours;

	if (steps.count < 2 || quiet_hours > MAX(0.3 * now_hours, 4 * steps.longest_gap_hours) ||
	    has_settled(curve))
		return NO_RISE;
	if (steps.count < LEAST_STEPS || steps.in_window < LEAST_STEPS_IN_WINDOW ||
	    quiet_hours > 1.5 * steps.longest_gap_hours ||
	    steps.last_hours - steps.first_hours < hours_from(curve, 0) / 3 ||
	    slows(curve, nature.grain))
		return UNSURE_RISE;
	if (largest_jump(curve, 0) > MAX_JUMP_SHARE * rise_from(curve, 0) &&
	    !is_beyond_chance(curve, curve->first))
		return UNSURE_RISE;
	return !nature.can_fall || is_beyond_chance(curve, 0) || always_rose(curve, least) ||
			       is_beyond_chance(curve, curve->first)
		       ? SURE_RISE
		       : UNSURE_RISE;
}

/* A like fall before the window makes its rise one tooth of a saw. A far deeper one was the end of
 * the start-up. */
static bool rises_in_window(const struct curve *curve)
{
	double rise = rise_from(curve, curve->first), ever = curve_setback(curve);

	return is_beyond_chance(curve, curve->first) && (rise > 3 * ever || ever > 8 * rise);
}

static bool looks_level(const struct curve *curve)
{
	struct slope whole = curve_slope(curve, 0), window = curve_slope(curve, curve->first);
	double rise = window.per_hour * window.hours;

	if (window.per_hour > SUSPECT_ERRORS * window.error)
		return whole.per_hour < SUSPECT_ERRORS * whole.error &&
		       setback_from(curve, curve->first) > rise / 2;
	return whole.per_hour <= SUSPECT_ERRORS * whole.error ||
	       window.per_hour + SUSPECT_ERRORS * window.error < whole.per_hour / 2;
}

static bool changed_once(const struct curve *curve)
{
	double jump = largest_jump(curve, 0);
	return fabs(rise_from(curve, 0) - jump) < jump / 20 && curve_setback(curve) < jump / 10 &&
	       steps_of(curve, jump / 10).count == 1;
}

static enum rise rise_through_noise(const struct curve *curve)
{
	bool in_whole = is_beyond_chance(curve, 0);

	if (!in_whole && !rises_in_window(curve))
		return looks_level(curve) || changed_once(curve) ? NO_RISE : UNSURE_RISE;
	if (has_settled(curve))
		return NO_RISE;

	double late_per_hour = curve_slope(curve, last_third(curve)).per_hour;
	double per_hour = curve_slope(curve, rises_in_window(curve) ? curve->first : 0).per_hour;
	bool goes_on = late_per_hour > 0.4 * per_hour &&
		       rise_from(curve, curve->first) > setback_from(curve, curve->first);
	return goes_on && !slows(curve, 0) ? SURE_RISE : UNSURE_RISE;
}

static enum rise rise_of(const struct curve *curve, struct level_nature nature)
{
	double whole = rise_from(curve, 0), rise = MAX(whole, rise_from(curve, curve->first));
	double fitted = curve_slope(curve, 0).per_hour * hours_from(curve, 0);
	/* Rounding, or blocks on their way, can hide this much in each point. */
	double least = MAX(nature.rounding, whole / (40 * curve->count));

	if (MAX(rise, fitted) < nature.floor)
		return NO_RISE;

	enum rise found = curve_setback(curve) <= least ? rise_in_steps(curve, nature, least)
							: rise_through_noise(curve);
	return found == SURE_RISE && rise < MAX(nature.floor, nature.chance_rise) ? UNSURE_RISE
										  : found;
}

/* More points give a better rate, unless it has changed. An exact level keeps close to the window's
 * own, so that the rates of several levels add up. */
static double best_per_hour(const struct curve *curve, struct level_nature nature)
{
	struct slope whole = curve_slope(curve, 0), window = curve_slope(curve, curve->first);
	double leeway = 0.15 * fabs(window.per_hour) + nature.chance_rise / window.hours;

	return fabs(whole.per_hour - window.per_hour) < MIN(window.walk_error, leeway)
		       ? whole.per_hour
		       : window.per_hour;
}

struct judgement curve_judge(const struct curve *curve, struct level_nature nature)
{
	if (curve->count < curve->first + LEAST_POINTS)
		return (struct judgement){ VERDICT_UNKNOWN, DOUBT_TOO_EARLY,
					   .per_hour = (float)curve_slope(curve, 0).per_hour };

	struct judgement judgement = { VERDICT_STEADY,
				       .per_hour = (float)best_per_hour(curve, nature) };
	enum rise rise = rise_of(curve, nature);
	if (rise != NO_RISE) {
		judgement.verdict = rise == SURE_RISE ? VERDICT_GROWING : VERDICT_UNKNOWN;
		judgement.doubt = rise == SURE_RISE ? DOUBT_NONE : DOUBT_UNSETTLED;
		return judgement;
	}

	struct curve mirrored = *curve;
	for (unsigned i = 0; i < curve->count; i++)
		mirrored.levels[i] = -curve->levels[i];
	nature.can_fall = nature.can_rise;
	if (rise_of(&mirrored, nature) == SURE_RISE)
		judgement.verdict = VERDICT_SHRINKING;
	return judgement;
}
