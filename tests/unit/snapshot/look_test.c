#include <criterion/criterion.h>

#include "snapshot/comparison.h"
#include "snapshot/difference.h"
#include "snapshot/figure_table.h"
#include "snapshot/figure_warnings.h"
#include "snapshot/look_sum.h"
#include "snapshot/snapshot_size.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define MIB (INT64_C(1) << 20)

static struct snapshot *earlier, *later, *changes;
static struct process_snapshot *then, *now;

static void setup(void)
{
	earlier = snapshot_new();
	later = snapshot_new();
	then = build_process(earlier, 42, "svc");
	now = build_process(later, 42, "svc");
}

static void teardown(void)
{
	snapshot_unref(earlier);
	snapshot_unref(later);
	snapshot_unref(changes);
}

TestSuite(look, .init = setup, .fini = teardown);

static const struct process_snapshot *change(void)
{
	return snapshot_process(changes, 0);
}

static const struct type_stats *type_named(struct look *look, const char *name)
{
	return look_type(look, made_type(look, name));
}

static bool is_warned(const struct process_snapshot *process, enum warning_kind kind)
{
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (warning->kind == kind)
			return true;
	}
	return false;
}

Test(look, a_comparison_keeps_the_figures_and_has_the_change_in_their_growth)
{
	made_holding(made_look(then), "OrderEvent", "g_orders", 100000, 38 * MIB);
	made_holding(then->look, "Gone", "g_old", 3, 300);
	made_sample_look(now);
	changes = snapshot_compare(later, earlier);

	cr_expect_eq(type_named(change()->look, "OrderEvent")->bytes, 238 * MIB);
	cr_expect_eq(type_named(change()->look, "OrderEvent")->growth.grown_bytes, 200 * MIB);
	cr_expect_eq(type_named(change()->look, "Gone")->growth.grown_bytes, -300);
	cr_expect_eq(change()->look->growth.grown_bytes, now->look->bytes - then->look->bytes);
	cr_expect_not(is_warned(change(), WARNING_NO_LOOK_IN_BASE));
	cr_expect_eq(type_named(now->look, "OrderEvent")->growth.grown_bytes, 0, "it is shared");
}

Test(look, a_probable_stack_survives_the_renumbering_of_a_comparison)
{
	build_stack(now, "small < other < start", held(1, 1));
	made_sample_look(now);
	made_look(then);
	changes = snapshot_compare(later, earlier);

	uint32_t node = look_holding(change()->look, 0)->probable_node;
	cr_assert_neq(node, look_holding(now->look, 0)->probable_node);
	cr_expect_str_eq(process_location(change(), process_node(change(), node)->location)
				 ->symbols[0]
				 .function,
			 "add_audit");
}

Test(look, a_base_without_a_look_gives_no_growth)
{
	made_sample_look(now);
	changes = snapshot_compare(later, earlier);

	cr_expect(is_warned(change(), WARNING_NO_LOOK_IN_BASE));
	cr_expect_eq(type_named(change()->look, "std::string")->growth.grown_bytes, NOT_MEASURED);
}

Test(look, calls_are_not_compared_with_a_base_that_has_none)
{
	made_sample_look(then);
	made_look(now);
	now->coverage.collection = NOT_COLLECTED;
	figure_warnings_add(now);
	changes = snapshot_compare(later, earlier);

	cr_expect_eq(change()->coverage.collection, NOT_COLLECTED);
	cr_expect_eq(change()->stacks->len, 0);
	cr_expect_eq(change()->warnings->len, 0);
	cr_expect_eq(change()->look->growth.grown_bytes, -then->look->bytes);
}

Test(look, a_difference_counts_from_the_look_of_its_earlier_moment)
{
	made_holding(made_look(then), "std::string", "g_audit", 1, 500 * MIB);
	then->look->time_ns = 7;
	then->look->looks = 10;
	made_sample_look(now);
	made_type(now->look, "gone before then");
	changes = snapshot_since(later, earlier);

	cr_expect_eq(change()->look->types->len, now->look->types->len - 1);
	cr_expect_eq(change()->look->first_look_ns, 7);
	cr_expect_eq(change()->look->looks, 3);
	cr_expect_eq(type_named(change()->look, "std::string")->growth.grown_bytes, 36 * MIB);
}

Test(look, two_moments_that_share_a_look_do_not_claim_that_nothing_changed)
{
	then->look = look_ref(made_sample_look(now));
	changes = snapshot_since(later, earlier);

	cr_expect(is_warned(change(), WARNING_NO_LOOK_IN_BASE));
	cr_expect_eq(change()->look->growth.grown_bytes, NOT_MEASURED);
}

Test(look, a_sum_adds_rows_by_name)
{
	const struct look *looks[] = { made_sample_look(then), made_sample_look(now) };
	made_holding(now->look, "OnlyHere", "g_audit", 1, 2000 * MIB)->growth.grown_bytes = 0;
	AUTO(look_unref) struct look *sum = look_sum(looks, 2);

	cr_expect_str_eq(look_type(sum, 0)->name, "OnlyHere");
	cr_expect_eq(sum->types->len, now->look->types->len);
	cr_expect_eq(sum->holdings->len, now->look->holdings->len);
	cr_expect_eq(sum->branches->len, now->look->branches->len);
	cr_expect_eq(sum->bytes, then->look->bytes + now->look->bytes);
	cr_expect_eq(sum->cgroup.usage_bytes, NOT_MEASURED);
	cr_expect_eq(g_array_index(sum->arenas, struct arena_stats, 1).threads, 6);
	cr_expect_eq(type_named(sum, "Orphan")->unreachable_bytes, 292 * MIB);
	cr_expect_eq(type_named(sum, "std::string")->growth.grown_bytes, MIB);
	cr_expect_eq(type_named(sum, "std::string")->growth.trend.bytes_per_hour, 62 * MIB);
	cr_expect_eq(look_holding(sum, 1)->probable_node,
		     look_holding(now->look, 0)->probable_node);

	const struct branch *pile =
		look_branch(sum, look_pile_of(sum, made_holder(sum, "g_orders")));
	cr_expect_str_eq(look_type(sum, pile->type)->name, "OrderEvent");
	cr_expect_eq(pile->bytes, 476 * MIB);
}

Test(look, the_parts_of_a_sum_add_up_though_one_heap_was_not_read)
{
	AUTO(look_unref) struct look *pages = look_new();
	pages->rss_bytes = pages->resident.mapped_bytes = 70 * MIB;
	const struct look *looks[] = { pages, made_sample_look(now) };
	AUTO(look_unref) struct look *sum = look_sum(looks, 2);
	int64_t parts = 0;

	for (int i = 0; i < RESIDENT_PARTS; i++)
		parts += figure_get(&resident_figures[i], &sum->resident);
	cr_expect_eq(parts, sum->rss_bytes);
	cr_expect_eq(sum->depth, LOOK_HOLDERS);
	cr_expect_eq(sum->bytes, now->look->bytes);
	cr_expect_not(sum->is_judged);
	cr_expect_eq(type_named(sum, "Orphan")->unreachable_bytes, NOT_MEASURED);
}

Test(look, a_sum_has_holders_only_if_every_heap_has)
{
	made_holding(made_look(then), "Orphan", NULL, 1, MIB);
	then->look->depth = LOOK_TYPES;
	const struct look *looks[] = { made_sample_look(now), then->look };
	AUTO(look_unref) struct look *sum = look_sum(looks, 2);

	cr_expect_eq(sum->depth, LOOK_TYPES);
	cr_expect_eq(sum->holders->len + sum->branches->len, 0);
	cr_expect_eq(sum->holdings->len, sum->types->len);
	cr_expect_eq(type_named(sum, "Orphan")->bytes, 147 * MIB);
}

Test(look, it_counts_towards_the_size_of_a_snapshot)
{
	g_autofree char *name = g_strnfill(100000, 'T');

	made_holding(made_look(now), name, NULL, 1, 1);
	cr_expect_gt(process_snapshot_bytes(now), process_snapshot_bytes(then) + 100000);
}
