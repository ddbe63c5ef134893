/* --sample-bytes auto on the model: the policy, and estimates across changes of the interval. */
#include "profile/pace.h"

#include <math.h>

#include "heapwatch/sampling.h"
#include "rig.h"

#define TICK_NS (100 * NS_PER_MS)
#define TICKS_PER_S 10

/* A thread that samples as BPF and the gate do, and the ticks that pace it. */
struct sampler {
	struct hw_pace set, pace;
	uint32_t gap_shift;
	uint64_t gap_bytes;
	uint64_t random;
	uint64_t samples, live_samples, room;
	double sample_ns, cost_ns;
};

static struct sampler sampler_seeded(uint64_t seed)
{
	return (struct sampler){ PACE_FIRST, PACE_FIRST, .random = hw_mix(seed),
				 .room = PACE_MOST_ROOM };
}

static void draw_gap(struct sampler *sampler)
{
	sampler->gap_shift = sampler->pace.shift;
	sampler->gap_bytes = hw_sample_gap(hw_mix(sampler->random += HW_GOLDEN) >> 32,
					   1ULL << sampler->gap_shift);
}

/* The shift that the block is sampled at, or 0. */
static uint8_t sample(struct sampler *sampler, uint64_t size_bytes)
{
	if (sampler->gap_shift != sampler->pace.shift)
		draw_gap(sampler);
	if (size_bytes <= sampler->gap_bytes) {
		sampler->gap_bytes -= size_bytes;
		return 0;
	}

	uint8_t shift = sampler->gap_shift;
	sampler->samples++;
	sampler->cost_ns += sampler->sample_ns;
	hw_pace_spend(&sampler->pace);
	draw_gap(sampler);
	return shift;
}

static void tick(struct sampler *sampler)
{
	sampler->set = sampler->pace = pace_next(
		&(struct pace_period){ sampler->set, sampler->pace, TICK_NS, sampler->live_samples,
				       sampler->room, sampler->cost_ns });
	sampler->cost_ns = 0;
}

/* Returns the samples that were taken. */
static uint64_t run(struct sampler *sampler, int ticks, int blocks_per_tick, uint64_t size_bytes)
{
	uint64_t before = sampler->samples;

	for (int i = 0; i < ticks; i++) {
		for (int block = 0; block < blocks_per_tick; block++)
			sample(sampler, size_bytes);
		tick(sampler);
	}
	return sampler->samples - before;
}

Test(pace, a_quiet_process_has_every_block_sampled)
{
	struct sampler sampler = sampler_seeded(1);
	cr_expect_eq(run(&sampler, 100, 150, 32), 100 * 150);
}

Test(pace, a_burst_backs_off_with_no_tick_and_quiet_undoes_that_within_a_second)
{
	struct sampler sampler = sampler_seeded(1);

	for (int block = 0; block < 100000; block++)
		sample(&sampler, 1000);
	cr_expect_eq(sampler.pace.shift, HW_COARSEST_SHIFT);
	cr_expect_lt(sampler.samples, 2400);
	run(&sampler, TICKS_PER_S, 5, 32);
	cr_expect_eq(sampler.pace.shift, HW_FINEST_SHIFT);
}

Test(pace, any_steady_rate_gets_about_the_samples_that_are_cheap)
{
	for (int blocks = 250; blocks < 100000; blocks *= 3) {
		struct sampler sampler = sampler_seeded(blocks);
		run(&sampler, TICKS_PER_S, blocks, 100);
		uint64_t per_second = run(&sampler, 4 * TICKS_PER_S, blocks, 100) / 4;
		cr_expect(per_second > PACE_SAMPLES_PER_SECOND / 2 &&
				  per_second < PACE_SAMPLES_PER_SECOND * 5 / 4,
			  "%lu a second for %d blocks a tick", per_second, blocks);
	}
}

Test(pace, dear_samples_take_no_more_time_than_cheap_ones)
{
	for (int sample_ns = 2500; sample_ns <= 40000; sample_ns *= 2) {
		struct sampler sampler = sampler_seeded(sample_ns);
		sampler.sample_ns = sample_ns;
		run(&sampler, TICKS_PER_S, 10000, 100);
		double cores =
			(double)run(&sampler, 10 * TICKS_PER_S, 10000, 100) * sample_ns / 1e10;
		cr_expect(cores > 0.002 && cores < 0.007, "%g at %d ns", cores, sample_ns);
	}
}

Test(pace, bursts_at_any_period_stay_cheap)
{
	for (int period = 2; period <= 12; period++) {
		struct sampler sampler = sampler_seeded(period);
		for (int burst = 0; burst < 20; burst++) {
			run(&sampler, 1, 20000, 1000);
			run(&sampler, period - 1, 0, 0);
		}
		cr_expect_lt(sampler.samples * TICKS_PER_S / 20 / period,
			     2 * PACE_SAMPLES_PER_SECOND, "every %d ticks", period);
	}
}

Test(pace, samples_that_stay_keep_within_their_room)
{
	for (uint64_t room = 4096; room <= PACE_MOST_ROOM; room *= 8) {
		struct sampler sampler = sampler_seeded(room);
		sampler.room = room;
		for (int i = 0; i < 600 * TICKS_PER_S; i++)
			sampler.live_samples += run(&sampler, 1, 150, 64);
		cr_expect(sampler.live_samples > room / 4 && sampler.live_samples < room);
	}
}

Test(pace, whatever_a_process_writes_there_is_put_right)
{
	const int32_t values[] = { INT32_MIN, -1, 0, 1, 40, INT32_MAX };

	for (size_t i = 0; i < G_N_ELEMENTS(values) * G_N_ELEMENTS(values); i++) {
		struct hw_pace spent = { values[i / G_N_ELEMENTS(values)],
					 values[i % G_N_ELEMENTS(values)] };
		struct hw_pace next = pace_next(
			&(struct pace_period){ PACE_FIRST, spent, UINT64_MAX, i % 2, i % 3, 1e6 });
		cr_expect(next.shift >= HW_FINEST_SHIFT && next.shift <= HW_COARSEST_SHIFT);
		cr_expect(next.credit >= 0 && next.credit <= HW_FULL_CREDIT);
	}
}

static struct rig *paced_rig(void)
{
	struct coverage coverage = RIG_SAMPLED(1 << HW_COARSEST_SHIFT);
	coverage.max_sample_bytes = coverage.sample_bytes;
	return rig_new(coverage);
}

static void send_sample(struct rig *rig, uint64_t address, uint64_t size_bytes, uint64_t site,
			uint8_t shift)
{
	rig_send(rig, (struct event){ EVENT_ALLOC, .block = { address, size_bytes, site, shift } });
}

/* Bursts and lulls of random lengths. Site 1 keeps its blocks, and site 2's are freed at the end,
 * at whatever interval that is. Returns the bytes of site 1. */
static double run_phases(struct rig *rig, uint64_t seed)
{
	struct sampler sampler = sampler_seeded(seed);
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autoptr(GArray) passing = ARRAY_OF(uint64_t);
	uint64_t address = 0, kept_bytes = 0;

	rig_name_sites(rig, 2);
	for (int ticks = 0; ticks < 12; ticks++) {
		int blocks = ticks % 4 == 0 ? g_rand_int_range(random, 3000, 9000) : 30;
		for (int block = 0; block < blocks; block++) {
			uint64_t size_bytes = 8ULL << g_rand_int_range(random, 0, 9);
			uint8_t shift = sample(&sampler, size_bytes);
			address += 4096;
			kept_bytes += block % 2 ? 0 : size_bytes;
			if (shift)
				send_sample(rig, address, size_bytes, 1 + block % 2, shift);
			if (shift && block % 2)
				g_array_append_val(passing, address);
		}
		tick(&sampler);
		rig->now_ns += TICK_NS;
	}
	FOR_EACH(const uint64_t, each, passing)
		rig_free(rig, *each);
	return (double)kept_bytes;
}

Test(pace, estimates_are_unbiased_and_their_errors_true_across_changes)
{
	enum {
		RUNS = 150
	};
	double sum = 0, squares = 0, stated = 0;

	for (uint64_t seed = 1; seed <= RUNS; seed++) {
		AUTO(rig_destroy) struct rig *rig = paced_rig();
		double truth = run_phases(rig, seed);
		rig_survey(rig);
		const struct stack_stats *kept = rig_stack(rig, 1);
		double error = (double)kept->usage.live_bytes / truth - 1;

		cr_assert_eq(rig_stack(rig, 2)->usage.live_bytes, 0);
		cr_assert_eq(rig_stack(rig, 2)->usage.allocs, rig_stack(rig, 2)->usage.frees);
		sum += error;
		squares += error * error;
		stated += pow((double)kept->live_bytes_error / truth, 2);
	}
	cr_expect_lt(sqrt(squares / RUNS), 0.1);
	cr_expect_lt(fabs(sum), 3 * sqrt(squares), "a bias of %g", sum / RUNS);
	cr_expect_float_eq(sqrt(stated / squares), 1, 0.2);
}

/* Site 1 keeps blocks for 3 s. Site 2 churns for 10 s, at that interval after those 3. */
static enum verdict verdict_after_silence(uint8_t later_shift)
{
	AUTO(rig_destroy) struct rig *rig = paced_rig();

	rig_name_sites(rig, 2);
	for (uint64_t ticks = 1; ticks <= 10 * TICKS_PER_S; ticks++) {
		bool is_early = ticks <= 3 * TICKS_PER_S;
		if (is_early)
			send_sample(rig, ticks << 12, 40, 1, HW_FINEST_SHIFT);
		send_sample(rig, 1 << 30, 100, 2, is_early ? HW_FINEST_SHIFT : later_shift);
		rig_free(rig, 1 << 30);
		rig->now_ns += TICK_NS;
		rig_tick(rig, 1 << 20);
	}
	rig_survey(rig);
	return rig_stack(rig, 1)->trend.verdict;
}

Test(pace, a_leak_that_a_coarser_interval_hides_is_not_steady)
{
	cr_expect_eq(verdict_after_silence(HW_FINEST_SHIFT), VERDICT_STEADY);
	cr_expect_eq(verdict_after_silence(HW_COARSEST_SHIFT), VERDICT_UNKNOWN);
}

Test(pace, the_total_allows_for_what_a_burst_left_unsampled)
{
	AUTO(rig_destroy) struct rig *rig = paced_rig();

	rig_name_sites(rig, 2);
	send_sample(rig, 1 << 20, 1000, 1, HW_FINEST_SHIFT);
	cr_expect_eq(rig_survey(rig)->live_bytes_error, 0);
	send_sample(rig, 2 << 20, 100, 2, 16);
	rig_free(rig, 2 << 20);
	cr_expect_eq(rig_survey(rig)->live_bytes_error, 1 << 16);
}

Test(pace, a_snapshot_has_the_mean_and_the_largest_interval)
{
	AUTO(rig_destroy) struct rig *rig = paced_rig();

	rig_name_sites(rig, 1);
	send_sample(rig, 1 << 20, 300000, 1, 4);
	send_sample(rig, 2 << 20, 100000, 1, 12);
	const struct coverage *coverage = &rig_survey(rig)->coverage;
	cr_expect_eq(coverage->sample_bytes, (3 * 16 + 4096) / 4);
	cr_expect_eq(coverage->max_sample_bytes, 4096);
}
