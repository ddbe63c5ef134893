/* Counts by kind with more stacks, holders or kinds than the simulated programs have. */
#include "profile/net_growth.h"

#include "rig.h"

#define RUN_NS (60 * NS_PER_S)
#define LOOKS 12
#define GAP_NS (4 * NS_PER_S)
#define BLOCK_BYTES 1000
#define KEPT_PER_LOOK 10000.0 /* bytes, by each stack under each holder */
#define KEPT_PER_HOUR (KEPT_PER_LOOK * NS_PER_HOUR / GAP_NS)

/* Every stack adds to every holder, and older blocks go at some share of that rate. */
struct heap {
	unsigned stacks;
	unsigned holders;
	double went_share;
	unsigned larger_kinds; /* that nothing changes */
	double resting_blocks; /* of the first kind; its holder then has many, of another size, that
				  swing */
};

static uint64_t kind_of_holder(uint64_t holder)
{
	return (holder + 1) << KIND_CLASS_BITS | kind_class_of_size(BLOCK_BYTES);
}

static struct kind_count *count_at(struct heap heap, unsigned look)
{
	struct kind_count *count = kind_count_empty();
	double kept = KEPT_PER_LOOK * (look + 1);
	double older = KEPT_PER_LOOK * heap.went_share * (LOOKS - look);

	count->time_ns = RUN_NS - (LOOKS - look) * GAP_NS;
	for (unsigned i = 0; i < heap.stacks * heap.holders; i++) {
		uint64_t kind = kind_of_holder(i % heap.holders);
		kind_count_add_share(count, &(struct kind_share){ i / heap.holders, kind, kept,
								  kept, .blocks = 1 });
		kind_count_add_level(count,
				     (struct kind_level){ kind, kept + older, kept,
							  .blocks = (kept + older) / BLOCK_BYTES });
	}
	for (unsigned i = 0; i < heap.larger_kinds; i++)
		kind_count_add_level(count, (struct kind_level){ kind_of_holder(heap.holders + i),
								 .bytes = 1e9, .blocks = 1e6 });
	if (heap.resting_blocks > 0) {
		double swinging = 1e6 + look % 3 * 1e4;
		kind_count_add_level(count, (struct kind_level){ kind_of_holder(0),
								 heap.resting_blocks * BLOCK_BYTES,
								 .blocks = heap.resting_blocks });
		kind_count_add_level(count, (struct kind_level){ kind_of_holder(0) - 1,
								 swinging * BLOCK_BYTES,
								 .blocks = swinging });
	}
	kind_count_finish(count);
	return count;
}

/* The verdict on its first stack, which is `growing` by itself unless `own` says otherwise. */
static struct judgement settle_with(struct heap heap, const struct stack_evidence *own)
{
	static const struct coverage attached = { .max_size_bytes = UINT64_MAX };
	static const struct stack_stats stats = {
		.usage = { .live_blocks = 100, .live_bytes = 100LL * BLOCK_BYTES },
		.max_size_bytes = BLOCK_BYTES,
	};
	double per_hour = KEPT_PER_HOUR * heap.holders;
	g_autoptr(GPtrArray) counts =
		g_ptr_array_new_with_free_func((GDestroyNotify)kind_count_unref);
	g_autoptr(GArray) suspects = ARRAY_OF(struct suspect);
	struct process_evidence process = {
		&attached, window_choose(RUN_NS, RUN_NS), counts,
		.unknown_frees_per_hour = per_hour * heap.stacks * heap.went_share / BLOCK_BYTES
	};

	for (unsigned look = 0; look < LOOKS; look++)
		g_ptr_array_add(counts, count_at(heap, look));
	for (unsigned i = 0; i < heap.stacks; i++) {
		struct suspect suspect = {
			.evidence.judgement = { VERDICT_GROWING, .per_hour = (float)per_hour },
			.stack = i,
			.stats = &stats,
		};
		suspect.evidence = own ? *own : suspect.evidence;
		g_array_append_val(suspects, suspect);
	}
	net_growth_settle(&process, suspects);
	return g_array_index(suspects, struct suspect, 0).net;
}

static struct judgement settle(struct heap heap)
{
	return settle_with(heap, NULL);
}

Test(net_growth, a_level_stack_whose_every_block_was_all_but_surely_sampled_needs_no_looks)
{
	struct stack_evidence own = { .judgement = { VERDICT_STEADY, .per_hour = 1 },
				      .grain_bytes = 0.5F };

	cr_expect_eq(settle_with((struct heap){ 1, 1, .went_share = 0 }, &own).verdict,
		     VERDICT_STEADY);
	own.grain_bytes = 1 << 20;
	cr_expect_eq(settle_with((struct heap){ 1, 1, .went_share = 0 }, &own).verdict,
		     VERDICT_UNKNOWN);
}

Test(net_growth, one_size_in_a_level_holder_must_gain_more_than_chance_gives)
{
	/* It gains about 50 blocks. */
	cr_expect_eq(settle((struct heap){ 1, 1, 0.5, .resting_blocks = 1000 }).verdict,
		     VERDICT_UNKNOWN);
	cr_expect_eq(settle((struct heap){ 1, 1, 0.5, .resting_blocks = 1 }).verdict,
		     VERDICT_GROWING);
}

Test(net_growth, a_thousand_callers_of_one_function_share_a_backlog)
{
	struct judgement net = settle((struct heap){ 1000, 1, .went_share = 0.75 });

	cr_expect_eq(net.verdict, VERDICT_GROWING);
	cr_expect_float_eq(net.per_hour, KEPT_PER_HOUR / 4, KEPT_PER_HOUR / 100);
}

Test(net_growth, a_stack_that_is_spread_thinly_over_many_holders_is_judged_by_them_all)
{
	cr_expect_eq(settle((struct heap){ 1, 100, .went_share = 1 }).verdict, VERDICT_REPLACING);
	cr_expect_eq(settle((struct heap){ 1, 100, .went_share = 0.5 }).verdict, VERDICT_GROWING);
}

Test(net_growth, a_cache_whose_kind_was_too_small_to_keep_is_not_called_growing)
{
	cr_expect_eq(
		settle((struct heap){ 1, 1, 1, .larger_kinds = KIND_COUNT_MOST_ROWS - 1 }).verdict,
		VERDICT_REPLACING);
	cr_expect_eq(settle((struct heap){ 1, 1, 1, .larger_kinds = KIND_COUNT_MOST_ROWS }).verdict,
		     VERDICT_UNKNOWN);
}
