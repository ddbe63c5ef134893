/* Simulated programs whose stacks each behave in one known way. */
#include <math.h>

#include "profile/kind_history.h"
#include "sim.h"

#define STEPS 3000
#define SEEDS 12

enum site {
	LEAK = 1,
	RARE_LEAK,
	VECTOR_REALLOC,
	VECTOR_COPY,
	APPENDED_STRING,
	WARM_UP,
	CHURN,
	SAWTOOTH,
	PLATEAU,
	SMALL_STEP,
	FILLED_AT_ONCE,
	DRAINING,
	CACHE_VALUE,
	CACHE_KEY,
	SITE_COUNT,
};

struct program {
	struct sim *sim;
	uint64_t run_ns;
	int head_start; /* steps that the vectors had before the attach */
	int warm_steps;
	int saw_steps;
	int step_at;
	double vector_factor;
	bool has_looks;
	bool misses_holders; /* at some looks */
	uint64_t next_look_ns;
	struct sim_block single[SITE_COUNT];
	GArray *many[SITE_COUNT];
};

static int between(struct sim *sim, int low, int high)
{
	return g_rand_int_range(sim->random, low, high + 1);
}

static struct program *program_new(struct coverage coverage, uint32_t seed)
{
	/* From 3 seconds to a few weeks. */
	static const double lengths_s[] = { 3, 5, 20, 300, 86400, 1e6 };
	struct program *program = g_new0(struct program, 1);
	struct sim *sim = sim_new(coverage, seed % 2 ? SIM_FIRST_FIT : SIM_SIZE_CLASSES, seed);

	program->sim = sim;
	program->run_ns = (uint64_t)(lengths_s[seed / 2 % G_N_ELEMENTS(lengths_s)] * 1e9 *
				     g_rand_double_range(sim->random, 1, 2));
	program->head_start = coverage.from_start ? 0 : between(sim, 0, STEPS / 5);
	program->warm_steps = between(sim, STEPS / 20, STEPS * 6 / 10);
	program->saw_steps = between(sim, 20, STEPS / 3);
	program->step_at = between(sim, STEPS / 2, STEPS - 1);
	program->vector_factor = seed % 3 ? 2 : 1.5;
	for (int site = 0; site < SITE_COUNT; site++)
		program->many[site] = g_array_new(FALSE, TRUE, sizeof(struct sim_block));
	return program;
}

static void program_free(struct program *program)
{
	for (int site = 0; site < SITE_COUNT; site++)
		g_array_unref(program->many[site]);
	sim_destroy(program->sim);
	g_free(program);
}
DEFINE_AUTO(struct program, program_free)

static void push(struct program *program, enum site site, uint64_t size_bytes)
{
	struct sim_block block = sim_alloc(program->sim, size_bytes, site);
	g_array_append_val(program->many[site], block);
}

static struct sim_block *block_at(struct program *program, enum site site, guint index)
{
	return &g_array_index(program->many[site], struct sim_block, index);
}

static void pop(struct program *program, enum site site, guint index)
{
	sim_free(program->sim, block_at(program, site, index));
	g_array_remove_index_fast(program->many[site], index);
}

static void pop_all(struct program *program, enum site site)
{
	while (program->many[site]->len)
		pop(program, site, program->many[site]->len - 1);
}

static void grow_vectors(struct program *program, int step)
{
	uint64_t needed = 4000ULL * (step + program->head_start + 1);

	for (enum site site = VECTOR_REALLOC; site <= VECTOR_COPY; site++) {
		struct sim_block *vector = &program->single[site];
		uint64_t size_bytes = MAX(needed, vector->size_bytes * program->vector_factor);
		if (needed <= vector->size_bytes)
			continue;
		if (site == VECTOR_REALLOC) {
			sim_realloc(program->sim, vector, size_bytes, site);
		} else {
			struct sim_block larger = sim_alloc(program->sim, size_bytes, site);
			sim_free(program->sim, vector);
			*vector = larger;
		}
	}
}

static void stay_level(struct program *program, int step)
{
	struct sim *sim = program->sim;

	if (step < program->warm_steps)
		push(program, WARM_UP, between(sim, 100, 3000));
	if (step == 0 || step == program->step_at)
		push(program, SMALL_STEP, step ? 8192 : 4096);
	for (uint64_t bytes = 64; step == program->step_at && bytes <= 65536; bytes *= 2)
		sim_realloc(sim, &program->single[FILLED_AT_ONCE], bytes, FILLED_AT_ONCE);

	struct sim_block scratch = sim_alloc(sim, between(sim, 16, 4000), CHURN);
	push(program, SAWTOOTH, 2000);
	sim_free(sim, &scratch);
	if ((step + 1) % program->saw_steps == 0)
		pop_all(program, SAWTOOTH);

	/* Blocks come and go at random, about a hundred at a time. */
	if (between(sim, 0, 1))
		push(program, PLATEAU, between(sim, 100, 8000));
	guint victim = between(sim, 0, 199);
	if (victim < program->many[PLATEAU]->len)
		pop(program, PLATEAU, victim);
}

/* The cache has one holder, and the leak has none. */
static void look(struct program *program)
{
	g_autoptr(GArray) seen = ARRAY_OF(struct rig_seen);
	struct rig *rig = program->sim->rig;
	bool misses = program->misses_holders && (!rig->looked_ns || !between(program->sim, 0, 4));

	for (enum site site = LEAK; site < SITE_COUNT; site++) {
		uint64_t holder = site == LEAK ? 0 : misses ? 2 + !rig->looked_ns : 1;
		FOR_EACH(const struct sim_block, block, program->many[site]) {
			struct counted_block counted = { .family = holder,
							 .usable_bytes = sim_usable_bytes(
								 program->sim, block->size_bytes) };
			if (block->address)
				g_array_append_val(seen,
						   ((struct rig_seen){ block->address, counted }));
		}
	}
	rig_look(rig, seen);
	program->next_look_ns = rig->now_ns + look_gap_within_ns(rig->now_ns, UINT64_MAX);
}

static void begin_step(struct program *program, int step)
{
	program->sim->rig->now_ns = program->run_ns / STEPS * step + 100;
	if (step % (STEPS / 30) == 0)
		sim_tick(program->sim);
	if (program->has_looks && program->sim->rig->now_ns >= program->next_look_ns)
		look(program);
}

static void run_everything(struct program *program)
{
	struct sim *sim = program->sim;

	grow_vectors(program, -1);
	sim->attached = true;
	for (int i = 0; i < STEPS; i++)
		push(program, DRAINING, 1000);
	for (int step = 0; step < STEPS; step++) {
		begin_step(program, step);
		push(program, LEAK, between(sim, 200, 900));
		if (step % (STEPS / 12) == 7)
			push(program, RARE_LEAK, 64);
		grow_vectors(program, step);
		sim_realloc(sim, &program->single[APPENDED_STRING], 200000 + 200 * step,
			    APPENDED_STRING);
		stay_level(program, step);
		pop(program, DRAINING, 0);
	}
}

static void expect_verdict(const struct program *program, enum site site, enum verdict verdict,
			   uint32_t seed)
{
	const struct stack_stats *stack = rig_stack(program->sim->rig, site);
	cr_assert_not_null(stack, "site %d, seed %u", site, seed);
	cr_expect_eq(stack->trend.verdict, verdict, "site %d is %s, seed %u", site,
		     verdict_name(stack->trend.verdict), seed);
}

static void expect_only_growth_is_growing(const struct program *program, uint32_t seed)
{
	const struct rig *rig = program->sim->rig;

	for (enum site site = LEAK; site <= APPENDED_STRING; site++) {
		if (site != RARE_LEAK || !coverage_is_sampled(&program->sim->coverage))
			expect_verdict(program, site, VERDICT_GROWING, seed);
	}
	for (enum site site = WARM_UP; site <= DRAINING; site++) {
		const struct stack_stats *stack = rig_stack(rig, site);
		cr_expect(!stack || stack->trend.verdict != VERDICT_GROWING, "site %d, seed %u",
			  site, seed);
	}
}

Test(verdict, leaks_and_vectors_grow_and_nothing_else_does)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		AUTO(program_free) struct program *program = program_new(RIG_EXACT, seed);
		run_everything(program);

		const struct process_snapshot *process = rig_survey(program->sim->rig);
		expect_only_growth_is_growing(program, seed);
		expect_verdict(program, WARM_UP, VERDICT_STEADY, seed);
		expect_verdict(program, SMALL_STEP, VERDICT_STEADY, seed);
		expect_verdict(program, CHURN, VERDICT_CHURN, seed);
		expect_verdict(program, DRAINING, VERDICT_SHRINKING, seed);
		cr_expect_eq(process->trend.verdict, VERDICT_GROWING, "seed %u", seed);
		cr_expect_float_eq((double)process->trend_window_ns / (double)program->run_ns, 0.53,
				   0.04);

		double per_hour = 550.0 * STEPS * 3.6e12 / (double)program->run_ns;
		cr_expect_float_eq(rig_stack(program->sim->rig, LEAK)->trend.bytes_per_hour /
					   per_hour,
				   1, 0.05);
	}
}

Test(verdict, sampling_noise_is_not_growth)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		struct coverage coverage = RIG_SAMPLED(16384);
		coverage.from_start = true;
		AUTO(program_free) struct program *program = program_new(coverage, seed);
		run_everything(program);
		rig_survey(program->sim->rig);
		expect_only_growth_is_growing(program, seed);
	}
}

Test(verdict, freeing_everything_at_exit_changes_none)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		struct coverage coverage = RIG_EXACT;
		coverage.from_start = true;
		AUTO(program_free) struct program *program = program_new(coverage, seed);
		struct sim *sim = program->sim;

		program->warm_steps = MIN(program->warm_steps, STEPS / 2);
		run_everything(program);
		for (enum site site = VECTOR_REALLOC; site <= APPENDED_STRING; site++)
			sim_free(sim, &program->single[site]);
		pop_all(program, WARM_UP);
		/* This takes up to a third as long again. */
		int steps = between(sim, 1, STEPS / 3);
		for (int step = 0; step < steps; step++) {
			begin_step(program, STEPS + step);
			for (int i = 0; i < STEPS / steps; i++)
				pop(program, LEAK, program->many[LEAK]->len - 1);
		}
		rig_end(sim->rig);
		rig_survey(sim->rig);
		expect_only_growth_is_growing(program, seed);
	}
}

struct cache_shape {
	int old_bytes; /* of values from before the attach */
	int new_bytes;
	int spread_bytes;
	int leak_every; /* steps, or 0 */
	int leak_bytes;
};

static void put(struct program *program, const struct cache_shape *shape, guint index,
		bool evict_first)
{
	struct sim *sim = program->sim;
	int value_bytes = (sim->attached ? shape->new_bytes : shape->old_bytes) +
			  between(sim, 0, shape->spread_bytes);

	for (enum site site = CACHE_VALUE; site <= CACHE_KEY; site++) {
		struct sim_block *entry = block_at(program, site, index);
		if (evict_first)
			sim_free(sim, entry);
		struct sim_block new = sim_alloc(sim, site == CACHE_KEY ? 40 : value_bytes, site);
		sim_free(sim, entry);
		*entry = new;
	}
}

static void run_cache(struct program *program, const struct cache_shape *shape, uint32_t seed)
{
	const int entries = STEPS * 3 / 2;
	struct sim *sim = program->sim;

	g_array_set_size(program->many[CACHE_VALUE], entries);
	g_array_set_size(program->many[CACHE_KEY], entries);
	for (int i = 0; i < entries; i++)
		put(program, shape, i, false);
	sim->attached = true;
	for (int step = 0; step < STEPS; step++) {
		begin_step(program, step);
		struct sim_block scratch = sim_alloc(sim, between(sim, 16, 2000), CHURN);
		put(program, shape, seed & 2 ? step : between(sim, 0, entries - 1), seed & 4);
		if (shape->leak_every && step % shape->leak_every == 0)
			push(program, LEAK, shape->leak_bytes);
		sim_free(sim, &scratch);
	}
	rig_survey(sim->rig);
}

Test(verdict, a_full_cache_is_replacing_and_a_leak_beside_it_is_growing)
{
	const struct cache_shape shapes[] = {
		{ 1000, 1000, 0, 0, 0 },      { 1000, 1000, 0, 30, 1000 },
		{ 1000, 1000, 0, 1, 200 },    { 200, 200, 2000, 0, 0 },
		{ 200, 200, 2000, 25, 300 },  { 200, 200, 2000, 2, 150 },
		{ 1000, 1000, 0, 10, 40000 }, { 1500, 700, 100, 20, 240 },
	};

	for (uint32_t seed = 0; seed < 8; seed++) {
		for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
			AUTO(program_free) struct program *program = program_new(RIG_EXACT, seed);
			uint32_t label = 100 * seed + i;
			program->has_looks = true;
			run_cache(program, &shapes[i], seed);

			/* Entries of a new size could as well be a leak in the same holder. */
			bool is_alike = shapes[i].old_bytes == shapes[i].new_bytes;
			expect_verdict(program, CACHE_VALUE,
				       is_alike ? VERDICT_REPLACING : VERDICT_UNKNOWN, label);
			expect_verdict(program, CACHE_KEY, VERDICT_REPLACING, label);
			if (shapes[i].leak_every)
				expect_verdict(program, LEAK, VERDICT_GROWING, label);
			cr_expect_eq(program->sim->rig->process->trend.verdict,
				     shapes[i].leak_every ? VERDICT_GROWING : VERDICT_REPLACING,
				     "seed %u", label);
		}
	}
}

Test(verdict, under_sampling_looks_tell_a_cache_from_a_leak)
{
	const struct cache_shape shapes[] = {
		{ 8000, 8000, 0, 0, 0 },
		{ 4000, 4000, 8000, 1, 1000 },
		{ 4000, 4000, 0, 1, 20000 },
	};

	for (uint32_t seed = 0; seed < 8; seed++) {
		for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
			AUTO(program_free)
			struct program *program = program_new(RIG_SAMPLED(16384), seed);
			program->has_looks = true;
			run_cache(program, &shapes[i], seed);

			expect_verdict(program, CACHE_VALUE, VERDICT_REPLACING, 100 * seed + i);
			if (shapes[i].leak_every)
				expect_verdict(program, LEAK, VERDICT_GROWING, 100 * seed + i);
			/* Its heap fragments a little, and a short run cannot tell how far that
			 * will go. */
			enum verdict anon = program->sim->rig->process->memory.anon_trend.verdict;
			if (anon != VERDICT_UNKNOWN || shapes[i].leak_every ||
			    program->run_ns > 15 * NS_PER_S)
				cr_expect_eq(anon, shapes[i].leak_every ? VERDICT_GROWING
									: VERDICT_STEADY);
		}
	}
}

Test(verdict, a_backlog_has_its_net_rate_though_looks_disagree_on_its_holder)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		AUTO(program_free) struct program *program = program_new(RIG_EXACT, seed);

		for (int i = 0; i < 2 * STEPS; i++)
			push(program, CACHE_VALUE, 3000);
		program->sim->attached = program->has_looks = program->misses_holders = true;
		for (int step = 0; step < STEPS; step++) {
			begin_step(program, step);
			if (step % 4)
				sim_free(program->sim, block_at(program, CACHE_VALUE, step));
			push(program, CACHE_VALUE, 3000);
		}
		rig_survey(program->sim->rig);

		double per_hour = 3000.0 * STEPS / 4 * 3.6e12 / (double)program->run_ns;
		expect_verdict(program, CACHE_VALUE, VERDICT_GROWING, seed);
		cr_expect_float_eq(rig_stack(program->sim->rig, CACHE_VALUE)->trend.bytes_per_hour /
					   per_hour,
				   1, 0.1, "seed %u", seed);
	}
}

Test(verdict, without_looks_a_cache_is_unknown_and_says_why)
{
	AUTO(program_free) struct program *program = program_new(RIG_EXACT, 4);

	run_cache(program, &(struct cache_shape){ 1000, 1000, 0, 0, 0 }, 4);
	expect_verdict(program, CACHE_VALUE, VERDICT_UNKNOWN, 4);
	cr_expect_eq(rig_stack(program->sim->rig, CACHE_VALUE)->doubt, DOUBT_NO_LOOKS);
}

Test(verdict, two_leaks_that_together_keep_pace_with_a_cache_do_not_put_the_blame_on_it)
{
	AUTO(program_free) struct program *program = program_new(RIG_EXACT, 4);
	struct sim *sim = program->sim;

	for (int i = 0; i < STEPS; i++)
		push(program, CACHE_VALUE, 5000);
	sim->attached = true;
	for (int step = 0; step < STEPS; step++) {
		begin_step(program, step);
		sim_free(sim, block_at(program, CACHE_VALUE, step));
		push(program, CACHE_VALUE, 5000);
		push(program, step % 2 ? LEAK : RARE_LEAK, 100);
	}
	rig_survey(sim->rig);
	expect_verdict(program, CACHE_VALUE, VERDICT_UNKNOWN, 4);
}

Test(verdict, nothing_is_replacing_in_a_launched_program)
{
	struct coverage coverage = RIG_EXACT;
	coverage.from_start = true;
	AUTO(program_free) struct program *program = program_new(coverage, 2);

	run_cache(program, &(struct cache_shape){ 1000, 1000, 0, 0, 0 }, 2);
	expect_verdict(program, CACHE_VALUE, VERDICT_GROWING, 2);
}

static void leak_until(struct rig *rig, uint64_t until_ns)
{
	while (rig->now_ns < until_ns) {
		rig->now_ns += 10 * NS_PER_MS;
		rig_alloc(rig, rig->now_ns, 100, 1);
	}
	rig_survey(rig);
}

Test(verdict, there_is_none_too_early_or_from_uncertain_blocks)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_name_sites(rig, 1);
	leak_until(rig, NS_PER_S);
	cr_expect_eq(rig_stack(rig, 1)->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(rig_stack(rig, 1)->trend.bytes_per_hour, NOT_MEASURED);
	leak_until(rig, 10 * NS_PER_S);
	cr_expect_eq(rig_stack(rig, 1)->trend.verdict, VERDICT_GROWING);

	rig_lose_frees(rig);
	cr_expect_eq(rig_survey(rig)->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(rig_stack(rig, 1)->trend.verdict, VERDICT_UNKNOWN);
	rig->now_ns = 15 * NS_PER_S;
	rig_survey(rig);
	cr_expect_eq(rig_stack(rig, 1)->trend.verdict, VERDICT_STEADY);
}

Test(verdict, a_leak_of_few_samples_is_seldom_called_steady)
{
	struct coverage coverage = RIG_EXACT;
	int steady = 0;

	coverage.sample_bytes = 512 << 10;
	for (uint32_t seed = 1; seed <= 40; seed++) {
		AUTO(sim_destroy) struct sim *sim = sim_new(coverage, SIM_SIZE_CLASSES, seed);
		sim->attached = true;
		rig_name_sites(sim->rig, LEAK);
		for (uint32_t i = 0; i < 2000 + seed * 100; i++) {
			sim->rig->now_ns += 2 * NS_PER_MS;
			sim_alloc(sim, 2000, LEAK);
		}
		sim_tick(sim);
		rig_survey(sim->rig);
		steady += rig_stack(sim->rig, LEAK)->trend.verdict == VERDICT_STEADY;
	}
	cr_expect_leq(steady, 2);
}

Test(verdict, memory_that_has_yet_to_pass_the_floor_is_not_called_steady)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);

	for (uint64_t tick = 0; tick <= 100; tick++) {
		rig->now_ns = tick * NS_PER_S / 10;
		rig_tick(rig, (80 << 20) + tick * 3000);
		if (tick == 40)
			cr_expect_eq(rig_survey(rig)->memory.anon_trend.verdict, VERDICT_UNKNOWN);
	}
	cr_expect_eq(rig_survey(rig)->memory.anon_trend.verdict, VERDICT_GROWING);
}

Test(verdict, one_large_block_is_not_steady_while_memory_grows_as_if_into_it)
{
	for (uint64_t rise_bytes = 0; rise_bytes <= 5000; rise_bytes += 5000) {
		AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);

		rig_name_sites(rig, 1);
		for (uint64_t tick = 0; tick <= 200; tick++) {
			rig->now_ns = tick * NS_PER_S / 10;
			rig_tick(rig, (2 << 20) + tick * rise_bytes);
			if (tick == 150)
				rig_alloc(rig, 1 << 30, 2 << 20, 1);
		}
		rig_survey(rig);
		cr_expect_eq(rig_stack(rig, 1)->trend.verdict,
			     rise_bytes ? VERDICT_UNKNOWN : VERDICT_STEADY);
	}
}
