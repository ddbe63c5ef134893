#include <math.h>

#include "rig.h"

#define INTERVAL 4096
#define BLOCKS 20000

/* Allocates blocks of the two sizes in turn, from stacks 1 and 2, and tells of those sampled. */
static struct rig *sample(uint32_t seed, const uint64_t sizes[2])
{
	struct rig *rig = rig_new(RIG_SAMPLED(INTERVAL));
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	double countdown = 0;

	rig_name_sites(rig, 2);
	for (uint64_t i = 0; i < BLOCKS; i++) {
		if (countdown <= 0)
			countdown = -log1p(-g_rand_double(random)) * INTERVAL;
		countdown -= (double)MAX(sizes[i % 2], 1);
		if (countdown <= 0)
			rig_alloc(rig, (i + 1) << 20, sizes[i % 2], 1 + i % 2);
	}
	return rig;
}

Test(sampling, estimates_are_unbiased_and_as_sure_as_they_say)
{
	const uint64_t shapes[][2] = { { 64, 64 }, { 3000, 9000 }, { 48, 16384 } };
	const int runs = 12;

	for (size_t shape = 0; shape < G_N_ELEMENTS(shapes); shape++) {
		double sum = 0;
		double squares = 0;
		double blocks = 0;

		for (int seed = 1; seed <= runs; seed++) {
			AUTO(rig_destroy) struct rig *rig = sample(seed, shapes[shape]);
			blocks += (double)rig_survey(rig)->totals.live_blocks / runs;
			for (int site = 1; site <= 2; site++) {
				const struct stack_stats *stack = rig_stack(rig, site);
				double truth = (double)shapes[shape][site - 1] * BLOCKS / 2;
				double errors = ((double)stack->usage.live_bytes - truth) /
						(double)stack->live_bytes_error;
				cr_expect_lt(fabs(errors), 3, "shape %zu, seed %d", shape, seed);
				sum += errors;
				squares += errors * errors;
			}
		}
		cr_expect_lt(fabs(sum), 3 * sqrt(2 * runs));
		cr_expect_float_eq(sqrt(squares / (2 * runs)), 1, 0.45);
		cr_expect_float_eq(blocks / BLOCKS, 1, 0.05);
	}
}

Test(sampling, freeing_everything_ends_at_exactly_zero)
{
	AUTO(rig_destroy) struct rig *rig = sample(1, (uint64_t[]){ 0, 777 });
	rig_alloc(rig, 16, 0, 1);
	rig_survey(rig);
	cr_expect_geq(rig_stack(rig, 1)->usage.live_blocks, INTERVAL);
	cr_expect_eq(rig_stack(rig, 1)->usage.live_bytes, 0);

	rig_free(rig, 16);
	for (uint64_t i = 0; i < BLOCKS; i++)
		rig_free(rig, (i + 1) << 20);
	const struct process_snapshot *process = rig_survey(rig);
	const GArray *timeline = process->timeline;
	cr_expect_eq(process->totals.frees, process->totals.allocs);
	cr_expect_eq(process->live_bytes_error, 0);
	cr_expect_eq(rig_thread(rig, 100)->freed_bytes, process->totals.alloc_bytes);
	cr_expect_eq(g_array_index(timeline, struct timeline_point, timeline->len - 1).live_bytes,
		     0);

	cr_expect_eq(process->totals.temporary, NOT_MEASURED);
	cr_expect_eq(process->quality.unknown_frees, NOT_MEASURED);
	cr_expect_eq(process->memory.pinned_page_bytes, NOT_MEASURED);
	cr_expect_eq(rig_stack(rig, 2)->lifetime_overlaps, NOT_MEASURED);
}
