/* shape.h: seeded programs whose stacks each grow, or do not, in a known way.
 *
 * A shape only says which calls to make, so the same one can be played on a simulated heap and on
 * a real one. It never allocates, and reads no clock: its time is counted in steps. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHAPE_STEPS 1000 /* in a run, from the attach on */
#define SHAPE_LAST_STEP (2 * SHAPE_STEPS)
#define SHAPE_SLOTS 32768

/* Each is one stack, and a shape has at most one part in each. */
enum role {
	ROLE_SETUP, /* assorted blocks that never change, and are not judged */
	ROLE_LEAK,
	ROLE_QUEUE,
	ROLE_BUFFER,
	ROLE_CACHE,
	ROLE_SCRATCH,
	ROLE_POOL,
	ROLES,
};

enum truth {
	TRUTH_LEVEL, /* or falling */
	TRUTH_GROWING,
	TRUTH_DISGUISED, /* growing, but nothing tells it from a cache: `unknown` is right too */
	TRUTHS,
};

/* How many blocks a part holds as time passes; for the buffer, how many bytes. */
enum course {
	COURSE_FLAT,	 /* base */
	COURSE_LINE,	 /* gains `height` in a run, in bursts if it has a period */
	COURSE_NOISY,	 /* likewise, in random amounts at random times */
	COURSE_DOUBLING, /* the power of two above the line */
	COURSE_SAWTOOTH, /* the rest stay between base and base + height */
	COURSE_WAVE,
	COURSE_WALK, /* takes about a period to get from one bound to the other */
	COURSE_RAMP, /* levels off at `end_step` */
	COURSE_EASE, /* likewise, ever more slowly */
	COURSE_STEP, /* at `end_step` */
};

enum victim {
	VICTIM_OLDEST,
	VICTIM_NEWEST,
	VICTIM_RANDOM
};

struct part {
	bool exists;
	enum truth truth;
	enum course course;
	double base;
	double height;
	double period_steps;
	double phase; /* 0 to 1 */
	double end_step;
	double turnover;	/* blocks replaced in a step, on average */
	double forgotten_share; /* of the blocks that it is done with */
	enum victim victim;
	uint32_t min_bytes;
	uint32_t max_bytes;
	bool has_starter;     /* its first blocks come from the stack of ROLE_SETUP */
	bool adds_first;      /* before it frees the block that is replaced */
	bool is_untouched;    /* its blocks are never written to */
	bool loses_pointers;  /* nothing points to its blocks */
	bool keeps_newest;    /* but for one variable, which is overwritten */
	bool leaves_pointers; /* a slot still has the address of the block that was freed */
	bool shares_holder;   /* with the other parts that do */

	/* SHAPE_SLOTS words of zeros, which the player provides. They hold its blocks, as a ring.
	 */
	uintptr_t *slots;
	size_t used_slots;

	uint32_t sizes[SHAPE_SLOTS];
	size_t head;
	size_t count;
	size_t wanted;
	size_t replacements; /* still to make in this step */
	double drift;	     /* where a random course has got to */
	int64_t live_bytes;
	double moment; /* of live_bytes about the middle of the run's latter half */
};

struct shape {
	unsigned short random[3];
	int first_step; /* negative if the attach, at step 0, is late */
	int step;
	bool is_planned; /* this step is */
	struct part parts[ROLES];
};

struct shape_call {
	enum {
		SHAPE_ALLOCATE,
		SHAPE_RESIZE,
		SHAPE_FREE
	} kind;
	enum role role;
	uintptr_t address; /* to resize or free */
	size_t size_bytes;
	bool is_written;
	uintptr_t *result; /* where the new address goes, or NULL */
};

/* In shape_catalog.c. The name is NULL past the last one, and the shape must be all zeros. */
const char *shape_name(size_t index);
void shape_init(struct shape *shape, size_t index, uint32_t seed, bool is_late);

const char *role_name(enum role role);
const char *truth_name(enum truth truth);

double shape_between(struct shape *shape, double low, double high);
double shape_scale(struct shape *shape, double low, double high); /* even in its logarithm */

/* The next call of this step, which is to be made before asking again. False, once, when the step
 * is over, and `step` is then the next one. */
bool shape_next(struct shape *shape, struct shape_call *call);

/* Once the run is over: the slope of what the part really held in its latter half. 0 if it doubles,
 * since no one rate describes that. */
double part_bytes_per_step(const struct part *part);
