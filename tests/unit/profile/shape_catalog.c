/* The shapes. Unless one is called disguised, its truth can be told from its run: what swings does
 * so at least twice, what warms up is level for the last 40%, and what grows keeps growing. */
#include <math.h>

#include "shape.h"

#define LONGEST_PERIOD (SHAPE_STEPS / 2.5)

static bool one_in(struct shape *shape, double count)
{
	return shape_between(shape, 0, count) < 1;
}

static void set_size(struct part *part, double bytes)
{
	part->min_bytes = part->max_bytes = (uint32_t)bytes;
}

static void vary_size(struct shape *shape, struct part *part)
{
	part->min_bytes = (uint32_t)shape_scale(shape, 16, 256);
	part->max_bytes = (uint32_t)(part->min_bytes * shape_scale(shape, 4, 40));
}

static struct part *add_part(struct shape *shape, enum role role, enum course course)
{
	struct part *part = &shape->parts[role];

	part->exists = true;
	part->course = course;
	part->phase = shape_between(shape, 0, 1);
	part->adds_first = one_in(shape, 2);
	part->leaves_pointers = one_in(shape, 3);
	set_size(part, shape_scale(shape, 24, 8000));
	return part;
}

/* Gives the part a size that no allocator would round to the other's. */
static void set_apart(struct shape *shape, struct part *part, const struct part *other)
{
	double factor = shape_scale(shape, 2.5, 12);
	set_size(part, other->min_bytes * (other->min_bytes > 600 ? 1 / factor : factor));
}

static struct part *leak(struct shape *shape)
{
	struct part *part = add_part(shape, ROLE_LEAK, COURSE_LINE);
	part->truth = TRUTH_GROWING;
	part->height = shape_scale(shape, 200, 4000);
	part->loses_pointers = one_in(shape, 2);
	part->keeps_newest = one_in(shape, 2);
	return part;
}

static struct part *slow_leak(struct shape *shape)
{
	struct part *part = leak(shape);
	part->height = shape_scale(shape, 20, 100);
	set_size(part, shape_scale(shape, 16, 512));
	return part;
}

static struct part *bursty_leak(struct shape *shape)
{
	struct part *part = leak(shape);
	part->period_steps = shape_scale(shape, 25, SHAPE_STEPS / 7.0);
	return part;
}

static struct part *noisy_leak(struct shape *shape)
{
	struct part *part = leak(shape);
	part->course = COURSE_NOISY;
	part->period_steps = shape_scale(shape, 2, 12);
	vary_size(shape, part);
	return part;
}

static struct part *untouched_leak(struct shape *shape)
{
	struct part *part = leak(shape);
	part->height = shape_scale(shape, 100, 1000);
	part->is_untouched = true;
	set_size(part, shape_scale(shape, 16 << 10, 512 << 10));
	return part;
}

/* The newest block stays, and so the allocator keeps the memory of the rest. */
static struct part *leak_into_resident(struct shape *shape)
{
	struct part *part = leak(shape);
	struct part *spike = add_part(shape, ROLE_POOL, COURSE_STEP);

	set_size(spike, shape_scale(shape, 16 << 10, 64 << 10));
	spike->base = 2 + ceil(2 * part->height * (part->min_bytes + 24) / spike->min_bytes);
	spike->height = 1 - spike->base;
	spike->end_step = shape->first_step + 1;
	return part;
}

/* It turns over in a tenth of a run, or in ten runs. */
static struct part *fifo_cache(struct shape *shape)
{
	struct part *part = add_part(shape, ROLE_CACHE, COURSE_FLAT);
	part->base = floor(shape_scale(shape, 300, 4000));
	part->turnover = fmin(8, part->base / SHAPE_STEPS * shape_scale(shape, 0.1, 10));
	return part;
}

static struct part *random_cache(struct shape *shape)
{
	struct part *part = fifo_cache(shape);
	part->victim = VICTIM_RANDOM;
	part->adds_first = false;
	return part;
}

static struct part *any_cache(struct shape *shape)
{
	return one_in(shape, 2) ? fifo_cache(shape) : random_cache(shape);
}

static struct part *batch_cache(struct shape *shape)
{
	struct part *part = fifo_cache(shape);
	part->course = COURSE_SAWTOOTH;
	part->period_steps = shape_scale(shape, 20, SHAPE_STEPS / 4.0);
	part->height = fmin(part->turnover * part->period_steps, part->base);
	part->turnover = 0;
	return part;
}

static struct part *varied_cache(struct shape *shape)
{
	struct part *part = any_cache(shape);
	vary_size(shape, part);
	return part;
}

static struct part *leak_beside_cache(struct shape *shape)
{
	struct part *part = leak(shape);
	struct part *cache = any_cache(shape);

	set_apart(shape, cache, part);
	part->shares_holder = cache->shares_holder = one_in(shape, 2);
	return part;
}

static struct part *leak_beside_like_cache(struct shape *shape)
{
	struct part *part = leak(shape);
	struct part *cache = any_cache(shape);

	set_size(cache, part->min_bytes);
	cache->leaves_pointers = false;
	return part;
}

static struct part *leak_in_cache_holder(struct shape *shape)
{
	struct part *part = leak_beside_like_cache(shape);
	part->truth = TRUTH_DISGUISED;
	part->loses_pointers = false;
	part->shares_holder = shape->parts[ROLE_CACHE].shares_holder = true;
	return part;
}

static struct part *churn(struct shape *shape)
{
	struct part *part = add_part(shape, ROLE_SCRATCH, COURSE_FLAT);
	part->base = floor(shape_scale(shape, 1, 30));
	part->turnover = shape_scale(shape, 3, 60);
	if (one_in(shape, 2))
		vary_size(shape, part);
	return part;
}

static struct part *leak_beside_churn(struct shape *shape)
{
	churn(shape);
	return leak(shape);
}

static struct part *leak_in_churn(struct shape *shape)
{
	struct part *part = churn(shape);
	part->truth = TRUTH_GROWING;
	part->base = floor(shape_scale(shape, 1, 8));
	part->turnover = shape_scale(shape, 20, 60);
	part->forgotten_share = 1 / 200.0;
	return part;
}

/* Older blocks go all through the run, more slowly than the leak's come, or faster. */
static struct part *leak_while_like_freed(struct shape *shape)
{
	struct part *part = leak(shape);
	struct part *older = add_part(shape, ROLE_POOL, COURSE_LINE);

	part->height = fmin(part->height, 2000);
	older->height = -part->height * shape_scale(shape, 0.5, 2);
	older->base = -1.6 * older->height;
	older->leaves_pointers = false;
	set_size(older, part->min_bytes);
	return part;
}

static struct part *leak_while_others_freed(struct shape *shape)
{
	struct part *part = leak_while_like_freed(shape);
	struct part *older = &shape->parts[ROLE_POOL];

	set_apart(shape, older, part);
	older->leaves_pointers = one_in(shape, 2);
	part->shares_holder = older->shares_holder = one_in(shape, 3);
	return part;
}

/* Its blocks take the addresses that the older ones' table still has. */
static struct part *leak_behind_stale_pointers(struct shape *shape)
{
	struct part *part = leak_while_like_freed(shape);
	part->truth = TRUTH_DISGUISED;
	part->loses_pointers = true;
	shape->parts[ROLE_POOL].leaves_pointers = true;
	return part;
}

/* Of 100 that come in, 50 to 95 go out. The wait is a twentieth of a run, or several runs. */
static struct part *backlog(struct shape *shape)
{
	struct part *part = add_part(shape, ROLE_QUEUE, COURSE_LINE);
	double arrivals = shape_scale(shape, 1, 6);
	double kept_share = shape_scale(shape, 0.05, 0.5);

	part->truth = TRUTH_GROWING;
	part->height = arrivals * kept_share * SHAPE_STEPS;
	part->turnover = arrivals * (1 - kept_share);
	part->base = fmin(6000, arrivals * SHAPE_STEPS * shape_scale(shape, 0.05, 4));
	set_size(part, shape_scale(shape, 24, 4000));
	return part;
}

static struct part *noisy_backlog(struct shape *shape)
{
	struct part *part = backlog(shape);
	part->course = COURSE_NOISY;
	part->period_steps = shape_scale(shape, 2, 12);
	part->height = fmax(part->height, part->turnover * SHAPE_STEPS / 5);
	vary_size(shape, part);
	return part;
}

static struct part *even_buffer(struct shape *shape)
{
	struct part *part = add_part(shape, ROLE_BUFFER, COURSE_LINE);
	part->truth = TRUTH_GROWING;
	part->height = shape_scale(shape, 64 << 10, 16 << 20);
	part->base = part->height * shape_scale(shape, 0.001, 2);
	part->period_steps = shape_scale(shape, 1, 40);
	return part;
}

/* It is so small at the attach that it doubles at least three times. */
static struct part *doubling_buffer(struct shape *shape)
{
	struct part *part = even_buffer(shape);
	part->course = COURSE_DOUBLING;
	part->base = 64;
	part->period_steps = 0;
	shape->first_step /= 4;
	return part;
}

static struct part *prefilled_cache(struct shape *shape)
{
	struct part *part = any_cache(shape);
	part->has_starter = true;
	return part;
}

static struct part *prefilled_backlog(struct shape *shape)
{
	struct part *part = backlog(shape);
	part->has_starter = true;
	return part;
}

static struct part *pool(struct shape *shape, enum course course)
{
	struct part *part = add_part(shape, ROLE_POOL, course);
	part->height = shape_scale(shape, 50, 2000);
	part->base = one_in(shape, 3) ? 0 : part->height * shape_scale(shape, 0.1, 2);
	part->victim = one_in(shape, 2) ? VICTIM_OLDEST : VICTIM_NEWEST;
	if (one_in(shape, 3))
		vary_size(shape, part);
	return part;
}

/* A short swing is a low one, which bounds the number of calls. */
static struct part *swing(struct shape *shape, enum course course)
{
	struct part *part = pool(shape, course);
	part->period_steps = shape_scale(shape, 25, LONGEST_PERIOD);
	part->height = fmin(part->height, 10 * part->period_steps);
	return part;
}

static struct part *sawtooth(struct shape *shape)
{
	return swing(shape, COURSE_SAWTOOTH);
}

static struct part *wave(struct shape *shape)
{
	return swing(shape, COURSE_WAVE);
}

static struct part *walk(struct shape *shape)
{
	struct part *part = pool(shape, COURSE_WALK);
	part->period_steps = shape_scale(shape, 20, 120);
	part->height = fmin(part->height, 300);
	return part;
}

static struct part *warm_up(struct shape *shape)
{
	struct part *part = pool(shape, one_in(shape, 2) ? COURSE_RAMP : COURSE_EASE);
	part->end_step = shape_between(shape, 0.1, 0.6) * SHAPE_STEPS;
	part->turnover = one_in(shape, 2) ? 0 : shape_scale(shape, 0.2, 4);
	return part;
}

static struct part *step(struct shape *shape)
{
	struct part *part = pool(shape, COURSE_STEP);
	part->end_step = shape_between(shape, 0.1, 0.9) * SHAPE_STEPS;
	part->turnover = one_in(shape, 2) ? 0 : shape_scale(shape, 0.2, 4);
	return part;
}

static const struct {
	const char *name;
	struct part *(*build)(struct shape *shape); /* returns the part that it is named for */
} catalog[] = {
	{ "leak", leak },
	{ "slow-leak", slow_leak },
	{ "bursty-leak", bursty_leak },
	{ "noisy-leak", noisy_leak },
	{ "untouched-leak", untouched_leak },
	{ "leak-into-resident", leak_into_resident },
	{ "leak-beside-cache", leak_beside_cache },
	{ "leak-beside-like-cache", leak_beside_like_cache },
	{ "leak-beside-churn", leak_beside_churn },
	{ "leak-in-churn", leak_in_churn },
	{ "leak-while-others-freed", leak_while_others_freed },
	{ "leak-while-like-freed", leak_while_like_freed },
	{ "leak-in-cache-holder", leak_in_cache_holder },
	{ "leak-behind-stale-pointers", leak_behind_stale_pointers },
	{ "backlog", backlog },
	{ "noisy-backlog", noisy_backlog },
	{ "prefilled-backlog", prefilled_backlog },
	{ "even-buffer", even_buffer },
	{ "doubling-buffer", doubling_buffer },
	{ "fifo-cache", fifo_cache },
	{ "random-cache", random_cache },
	{ "batch-cache", batch_cache },
	{ "varied-cache", varied_cache },
	{ "prefilled-cache", prefilled_cache },
	{ "churn", churn },
	{ "sawtooth", sawtooth },
	{ "wave", wave },
	{ "walk", walk },
	{ "warm-up", warm_up },
	{ "step", step },
};

const char *shape_name(size_t index)
{
	return index < sizeof(catalog) / sizeof(catalog[0]) ? catalog[index].name : NULL;
}

void shape_init(struct shape *shape, size_t index, uint32_t seed, bool is_late)
{
	/* By name, so that a new shape changes no other. */
	uint64_t hash = seed;
	for (const char *letter = catalog[index].name; *letter; letter++)
		hash = (hash ^ hash >> 32 ^ (uint8_t)*letter) * 0x9e3779b97f4a7c15;
	for (int i = 0; i < 3; i++)
		shape->random[i] = (unsigned short)(hash >> 16 * (i + 1));

	int head_start = (int)shape_between(shape, 20, 0.4 * SHAPE_STEPS);
	shape->first_step = is_late ? -head_start : 0;

	struct part *setup = add_part(shape, ROLE_SETUP, COURSE_FLAT);
	setup->base = floor(shape_scale(shape, 20, 500));
	vary_size(shape, setup);
	catalog[index].build(shape);
	shape->step = shape->first_step;
}
