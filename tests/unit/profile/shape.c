#include "shape.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#define HALF_STEPS (SHAPE_STEPS / 2.0)

const char *role_name(enum role role)
{
	static const char *const names[ROLES] = { "setup", "leak",    "queue", "buffer",
						  "cache", "scratch", "pool" };
	return names[role];
}

const char *truth_name(enum truth truth)
{
	static const char *const names[TRUTHS] = { "level", "growing", "disguised" };
	return names[truth];
}

double shape_between(struct shape *shape, double low, double high)
{
	return low + (high - low) * erand48(shape->random);
}

double shape_scale(struct shape *shape, double low, double high)
{
	return low * pow(high / low, erand48(shape->random));
}

static double line_at(const struct shape *shape, const struct part *part)
{
	double age = shape->step - shape->first_step;
	if (part->period_steps)
		age = floor(age / part->period_steps + part->phase) * part->period_steps;
	return part->base + part->height * age / SHAPE_STEPS;
}

static double walk_on(struct shape *shape, struct part *part)
{
	part->drift += shape_between(shape, -1, 1) * sqrt(3 / part->period_steps);
	return fabs(remainder(part->drift + part->phase, 2));
}

static double level_at(struct shape *shape, struct part *part)
{
	double turns = part->period_steps ? shape->step / part->period_steps + part->phase : 0;
	double done = fmin(1, (shape->step - shape->first_step) /
				      fmax(1, part->end_step - shape->first_step));

	switch (part->course) {
	case COURSE_FLAT:
		break;
	case COURSE_LINE:
		return fmax(0, line_at(shape, part));
	case COURSE_NOISY:
		if (shape_between(shape, 0, part->period_steps) < 1)
			part->drift += shape_between(shape, 0, 2) * part->period_steps;
		return part->base + part->height * part->drift / SHAPE_STEPS;
	case COURSE_DOUBLING:
		return exp2(ceil(log2(line_at(shape, part))));
	case COURSE_SAWTOOTH:
		return part->base + part->height * (turns - floor(turns));
	case COURSE_WAVE:
		return part->base + part->height * (1 + sin(2 * M_PI * turns)) / 2;
	case COURSE_WALK:
		return part->base + part->height * walk_on(shape, part);
	case COURSE_RAMP:
		return part->base + part->height * done;
	case COURSE_EASE:
		return part->base + part->height * (1 - pow(1 - done, 3));
	case COURSE_STEP:
		return part->base + part->height * floor(done);
	}
	return part->base;
}

/* A cache of a fixed size fills the slot that it has just emptied. */
static size_t ring_slots(const struct part *part)
{
	return part->course == COURSE_FLAT ? (size_t)part->base + part->adds_first : SHAPE_SLOTS;
}

static void add(struct shape *shape, struct part *part, struct shape_call *call)
{
	assert(part->count < ring_slots(part));
	size_t slot = (part->head + part->count++) % ring_slots(part);

	part->sizes[slot] = (uint32_t)shape_scale(shape, part->min_bytes, part->max_bytes);
	part->live_bytes += part->sizes[slot];
	if (slot >= part->used_slots)
		part->used_slots = slot + 1;
	call->kind = SHAPE_ALLOCATE;
	if (part->has_starter && shape->step == shape->first_step)
		call->role = ROLE_SETUP;
	call->size_bytes = part->sizes[slot];
	call->result = !part->loses_pointers ? &part->slots[slot]
		       : part->keeps_newest  ? part->slots
					     : NULL;
}

/* False if it forgets to free the block. */
static bool drop(struct shape *shape, struct part *part, struct shape_call *call)
{
	/* Its ring is full, so it may begin anywhere. */
	if (part->victim == VICTIM_RANDOM)
		part->head = (size_t)shape_between(shape, 0, (double)part->count);

	size_t slot = part->head;
	part->count--;
	if (part->victim == VICTIM_NEWEST)
		slot = (slot + part->count) % ring_slots(part);
	else
		part->head = (slot + 1) % ring_slots(part);

	uintptr_t address = part->slots[slot];
	if (!part->leaves_pointers)
		part->slots[slot] = 0;
	if (shape_between(shape, 0, 1) < part->forgotten_share)
		return false;
	call->kind = SHAPE_FREE;
	call->address = address;
	part->live_bytes -= part->sizes[slot];
	return true;
}

static bool next_of_blocks(struct shape *shape, struct part *part, struct shape_call *call)
{
	while (part->count != part->wanted || part->replacements) {
		bool is_level = part->count == part->wanted;
		part->replacements -= is_level;
		if (is_level ? part->adds_first || !part->count : part->count < part->wanted) {
			add(shape, part, call);
			return true;
		}
		if (drop(shape, part, call))
			return true;
	}
	return false;
}

static bool next_of_buffer(struct part *part, struct shape_call *call)
{
	if (part->count == part->wanted)
		return false;
	part->count = part->wanted;
	part->live_bytes = (int64_t)part->wanted;
	part->used_slots = 1;
	call->kind = SHAPE_RESIZE;
	call->address = part->slots[0];
	call->size_bytes = part->wanted;
	call->result = &part->slots[0];
	return true;
}

static void end_step(struct shape *shape)
{
	bool is_measured = shape->step >= HALF_STEPS && shape->step < SHAPE_STEPS;
	double from_middle = shape->step + 0.5 - 1.5 * HALF_STEPS;

	for (struct part *part = shape->parts; is_measured && part < shape->parts + ROLES; part++)
		part->moment += from_middle * (double)part->live_bytes;
	shape->step++;
	shape->is_planned = false;
}

static void plan_step(struct shape *shape)
{
	for (struct part *part = shape->parts; part < shape->parts + ROLES; part++) {
		part->wanted = (size_t)level_at(shape, part);
		part->replacements = (size_t)(part->turnover * shape_between(shape, 0.5, 1.5) +
					      shape_between(shape, 0, 1));
	}
	shape->is_planned = true;
}

bool shape_next(struct shape *shape, struct shape_call *call)
{
	if (!shape->is_planned)
		plan_step(shape);
	for (enum role role = 0; role < ROLES; role++) {
		struct part *part = &shape->parts[role];
		*call = (struct shape_call){ .role = role, .is_written = !part->is_untouched };
		if (role == ROLE_BUFFER ? next_of_buffer(part, call)
					: next_of_blocks(shape, part, call))
			return true;
	}
	end_step(shape);
	return false;
}

double part_bytes_per_step(const struct part *part)
{
	if (part->course == COURSE_DOUBLING)
		return 0;
	return part->moment * 12 / (HALF_STEPS * (HALF_STEPS * HALF_STEPS - 1));
}
