/* profile/curve.h: a level at a few times, and what that is evidence of.
 * docs/verdicts.md gives the rules. */
#pragma once
#include "snapshot/contents.h"

#define MOST_POINTS 32
#define LEAST_POINTS 4 /* with fewer there is no verdict */

/* Start with one of zeros. */
struct curve {
	unsigned count;
	unsigned first; /* of the window; earlier points show how the level usually moves */
	double hours[MOST_POINTS]; /* since the start of the run, and rising */
	double levels[MOST_POINTS];
};

static inline void curve_add(struct curve *curve, double hours, double level)
{
	curve->hours[curve->count] = hours;
	curve->levels[curve->count++] = level;
}

/* The least-squares line through some points. Of two, the errors are 0. */
struct slope {
	double per_hour;
	double hours;	   /* from the first point to the last */
	double error;	   /* of the slope, if points stray from the line each on its own */
	double walk_error; /* if instead each strays from the one before, as in a random walk */
	double scatter;	   /* of the points about the line */
	double roughness;  /* 2 if they stray on their own, near 0 if together */
};

struct slope curve_slope(const struct curve *curve, unsigned from);

/* The deepest fall from an earlier high. */
double curve_setback(const struct curve *curve);

/* The fastest that it may have been rising all along, and still be. */
double curve_most_per_hour(const struct curve *curve);

/* What is known of a level besides its points. */
struct level_nature {
	double floor;	    /* a smaller change is none */
	double rounding;    /* of a point */
	double grain;	    /* the variance that sampling adds for each unit of a rise */
	double chance_rise; /* one that an error of measurement could give */
	/* Otherwise a few steps in one direction are no accident. */
	bool can_fall;
	bool can_rise;
};

struct judgement {
	enum verdict verdict;
	enum doubt doubt;
	bool in_steps;	/* it grows as a vector does */
	float per_hour; /* the slope, whatever the verdict */
};

/* Growing, shrinking, steady or unknown. */
struct judgement curve_judge(const struct curve *curve, struct level_nature nature);
