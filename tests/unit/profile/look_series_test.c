#include <criterion/criterion.h>
#include <math.h>

#include "base/clock.h"
#include "profile/look_series.h"
#include "support/made_look.h"

#define MIB (INT64_C(1) << 20)

static struct look_series *series;
static struct look *look;

static void setup(void)
{
	series = look_series_new();
}

static void teardown(void)
{
	look_unref(look);
	look_series_free(series);
}

TestSuite(look_series, .init = setup, .fini = teardown);

/* The run's clock need not start with the first look. */
static void begin(double seconds)
{
	look_unref(look);
	look = made_look(NULL);
	look->time_ns = (uint64_t)((500 + seconds) * NS_PER_S);
}

static void finish(void)
{
	look_sort(look);
	look->rss_bytes = look->bytes + MIB;
	look_series_add(series, look);
}

static const struct growth *of_type(const char *name)
{
	return &look_type(look, made_type(look, name))->growth;
}

static void expect_rate(struct trend trend, enum verdict verdict, double bytes_per_hour)
{
	cr_expect_eq(trend.verdict, verdict);
	cr_expect_lt(fabs((double)trend.bytes_per_hour / bytes_per_hour - 1), 0.02);
}

Test(look_series, two_looks_give_a_change_and_no_verdict)
{
	begin(0);
	made_holding(look, "Order", "g_orders", 10, MIB);
	made_holding(look, "Gone", "g_old", 5, 500);
	finish();
	cr_expect_eq(of_type("Order")->grown_bytes, NOT_MEASURED);

	begin(3600);
	made_holding(look, "Order", "g_orders", 30, 90 * MIB);
	made_holding(look, "New", "g_orders", 1, 64);
	finish();

	cr_expect_eq(look->looks, 2);
	cr_expect_eq(look->first_look_ns, 500 * NS_PER_S);
	cr_expect_eq(look->growth.grown_blocks, 16);
	cr_expect_eq(of_type("Order")->grown_bytes, 89 * MIB);
	cr_expect_eq(of_type("Order")->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(look->rss_trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(of_type("New")->grown_bytes, 64);
	cr_expect_eq(of_type("Gone")->grown_blocks, -5);
	cr_expect_eq(look_holder(look, made_holder(look, "g_old"))->growth.grown_bytes, -500);
	cr_expect_eq(look_holding(look, 2)->bytes, 0);
	cr_expect_eq(look_holding(look, 2)->growth.grown_bytes, -500);
}

Test(look_series, a_dozen_looks_tell_a_leak_from_a_step_at_any_pace)
{
	for (int pace = 0; pace < 153; pace++) {
		double gap = 0.2 * pow(1.09, pace); /* up to a day */
		look_series_free(series);
		series = look_series_new();
		for (int i = 0; i < LOOKS_FOR_A_VERDICT; i++) {
			begin(i * gap);
			made_holding(look, "Leak", "g_leak", 1 + i, (10 + i) * MIB);
			made_holding(look, "Drain", "g_queue", 1, (50 - 2 * i) * MIB);
			made_holding(look, "Step", "g_table", 1, i < 9 ? MIB : 80 * MIB);
			made_holding(look, "Flat", "g_table", 1, MIB);
			if (i % 3)
				made_holding(look, "Saw", "g_batch", 1, i % 3 * 10 * MIB);
			finish();
		}
		expect_rate(of_type("Leak")->trend, VERDICT_GROWING, MIB * 3600 / gap);
		expect_rate(look_holder(look, made_holder(look, "g_queue"))->growth.trend,
			    VERDICT_SHRINKING, -2 * MIB * 3600 / gap);
		cr_expect_eq(of_type("Step")->trend.verdict, VERDICT_STEADY, "at %g", gap);
		cr_expect_eq(of_type("Flat")->trend.verdict, VERDICT_STEADY, "at %g", gap);
		cr_expect_eq(of_type("Saw")->trend.verdict, VERDICT_STEADY, "at %g", gap);
	}
}

Test(look_series, a_block_that_fills_is_growing_at_the_rate_of_its_pages)
{
	for (int i = 0; i < 16; i++) {
		int64_t written = (20 + 3 * i) * MIB, capacity = i < 4	  ? 32 * MIB
								 : i < 14 ? 64 * MIB
									  : 128 * MIB;
		begin(i * 4);
		made_holding(look, "Log", "g_log", 1, 500 * MIB)->untouched_bytes =
			500 * MIB - written;
		made_holding(look, "Doubling", "g_list", 1, capacity)->untouched_bytes =
			capacity - written;
		made_holding(look, "Spare", "g_spare", 1, 500 * MIB)->untouched_bytes = 400 * MIB;
		look->resident.heap_in_use_bytes = 2 * written + 100 * MIB;
		finish();
	}
	expect_rate(of_type("Log")->trend, VERDICT_GROWING, 3 * MIB * 900);
	expect_rate(of_type("Doubling")->trend, VERDICT_GROWING, 3 * MIB * 900);
	expect_rate(look_holder(look, made_holder(look, "g_log"))->growth.trend, VERDICT_GROWING,
		    3 * MIB * 900);
	expect_rate(look->growth.trend, VERDICT_GROWING, 6 * MIB * 900);
	cr_expect_eq(of_type("Spare")->trend.verdict, VERDICT_STEADY);
}

Test(look_series, a_small_steady_rise_is_never_steady)
{
	for (int i = 0; i < 16; i++) {
		begin(i * 4);
		made_holding(look, "Slow", "g", 100 + i, MIB + i * 14000);
		made_holding(look, "Tiny", "g", 100 + i, 4000 + i * 8);
		made_holding(look, "Vast", "g", 100 + i, 900 * MIB + i * 14000);
		made_holding(look, "Step", "g", 100, MIB + (i > 12) * 100000);
		made_holding(look, "Warm", "g", 100, MIB + MIN(i, 6) * 14000);
		made_holding(look, "Noisy", "g", 100, MIB + i % 3 * 14000);
		finish();
	}
	expect_rate(of_type("Slow")->trend, VERDICT_GROWING, 14000 * 900);
	cr_expect_eq(of_type("Tiny")->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(of_type("Vast")->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(of_type("Step")->trend.verdict, VERDICT_STEADY);
	cr_expect_eq(of_type("Warm")->trend.verdict, VERDICT_STEADY);
	cr_expect_eq(of_type("Noisy")->trend.verdict, VERDICT_STEADY);
}

Test(look_series, growth_that_moves_between_holders_is_not_steady)
{
	for (int i = 0; i < 16; i++) {
		begin(i * 4);
		made_holding(look, "Entry", "g_cache", 1, MIB);
		made_holding(look, "Entry", i % 3 == 1 ? "g_other" : "g_log", 1, (10 + i) * MIB);
		finish();
	}
	cr_expect_eq(of_type("Entry")->trend.verdict, VERDICT_GROWING);
	cr_expect_eq(look_holding(look, 0)->growth.trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(look_holder(look, 0)->growth.trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(look_holding(look, 1)->growth.trend.verdict, VERDICT_STEADY);
}

Test(look_series, blocks_that_only_change_their_holder_have_not_grown)
{
	for (int i = 0; i < 2; i++) {
		begin(i * 5);
		made_holding(look, "Buffer", i ? "g_sink" : "g_first", 1, 512 * MIB);
		made_holding(look, "Entry", i ? "g_index" : "g_list", 100 + i, (100 + i) * MIB);
		made_holding(look, "Page", "g_cache", 1 + i, (1 + i) * MIB);
		finish();
	}

	const int64_t grown[] = { 0, NOT_MEASURED, MIB };
	for (uint32_t i = 0; i < G_N_ELEMENTS(grown); i++) {
		cr_expect_eq(look_holding(look, i)->growth.grown_bytes, grown[i], "%u", i);
		cr_expect_eq(look_holder(look, i)->growth.grown_bytes, grown[i], "%u", i);
	}
	cr_expect_eq(of_type("Entry")->grown_bytes, MIB);
}

Test(look_series, blocks_that_two_other_holders_now_share_have_not_grown)
{
	begin(0);
	made_holding(look, "Quote", "g_index", 100, 100 * MIB);
	made_holding(look, "Quote", "g_audit", 1, MIB);
	finish();

	begin(10);
	made_holding(look, "Quote", "g_list", 60, 60 * MIB);
	made_holding(look, "Quote", "g_newest", 40, 40 * MIB);
	made_holding(look, "Quote", "g_audit", 3, 3 * MIB);
	finish();

	cr_expect_eq(look_holding(look, 0)->growth.grown_bytes, NOT_MEASURED);
	cr_expect_eq(look_holding(look, 1)->growth.grown_bytes, NOT_MEASURED);
	cr_expect_eq(look_holding(look, 2)->growth.grown_bytes, 2 * MIB);
	cr_expect_eq(look_holding(look, 3)->growth.grown_bytes, NOT_MEASURED);
	cr_expect_eq(of_type("Quote")->grown_bytes, 2 * MIB);
}

Test(look_series, a_buffer_that_fills_is_not_steady_whichever_holder_has_it)
{
	for (int i = 0; i < 16; i++) {
		begin(i * 4);
		made_holding(look, "Buffer", i % 3 == 1 ? "g_sink" : "g_first", 1, 512 * MIB);
		look_holding(look, 0)->untouched_bytes = (400 - i) * MIB;
		finish();
	}
	cr_expect_eq(of_type("Buffer")->trend.verdict, VERDICT_GROWING);
	cr_expect_neq(look_holding(look, 0)->growth.trend.verdict, VERDICT_STEADY);
	cr_expect_neq(look_holder(look, 0)->growth.trend.verdict, VERDICT_STEADY);
}

static void add_unheld(const char *type, int64_t bytes)
{
	made_holding(look, type, "no pointer found", 1, bytes);
	look_holder(look, look->holders->len - 1)->root = ROOT_NONE;
}

Test(look_series, blocks_whose_pointer_was_missed_have_not_grown_on_their_return)
{
	begin(0);
	made_holding(look, "Entry", "g_log", 1, MIB);
	made_holding(look, "Page", "g_cache", 1, 10 * MIB);
	add_unheld("Entry", 100 * MIB);
	finish();
	begin(5);
	made_holding(look, "Entry", "g_log", 1, 120 * MIB);
	made_holding(look, "Page", "g_cache", 1, 12 * MIB);
	finish();

	cr_expect_eq(of_type("Entry")->grown_bytes, 19 * MIB);
	cr_expect_eq(look_holding(look, 0)->growth.grown_bytes, NOT_MEASURED);
	cr_expect_eq(look_holder(look, 0)->growth.grown_bytes, NOT_MEASURED);
	cr_expect_eq(look_holder(look, 1)->growth.grown_bytes, 2 * MIB);
}

Test(look_series, a_vector_that_keeps_doubling_grows_until_it_is_overdue)
{
	for (int i = 1; i <= 400; i++) {
		begin(i);
		made_holding(look, "std::vector", "g_log", 1, MIB << g_bit_storage(MIN(i, 64)));
		finish();
		if (i >= 20 && i < 128)
			cr_expect_eq(of_type("std::vector")->trend.verdict, VERDICT_GROWING,
				     "at %d", i);
	}
	cr_expect_eq(of_type("std::vector")->trend.verdict, VERDICT_STEADY);
}

Test(look_series, a_burst_of_looks_after_a_long_pause_gives_no_verdict)
{
	for (int i = 0; i < 20; i++) {
		begin(i ? 1000 + i : 0);
		made_holding(look, "Leak", "g_leak", 1, (1 + i) * MIB);
		finish();
	}
	cr_expect_eq(of_type("Leak")->trend.verdict, VERDICT_UNKNOWN);
}

Test(look_series, a_row_that_is_folded_away_has_not_changed)
{
	for (int i = 0; i < 30; i++) {
		begin(i);
		made_holding(look, "Large", "g", 1, 9 * MIB);
		made_holding(look, i < 20 ? "Early" : "Late", "g", 1, MIB);
		made_holding(look, FOLDED_NAME, "g", 9, 5 * MIB);
		finish();
	}
	cr_expect_eq(look->types->len, 3);
	cr_expect_eq(of_type("Large")->grown_bytes, 0);
	cr_expect_eq(of_type("Late")->grown_bytes, NOT_MEASURED);
	cr_expect_neq(of_type("Late")->trend.verdict, VERDICT_GROWING);
	cr_expect_eq(of_type(FOLDED_NAME)->grown_bytes, NOT_MEASURED);
}

Test(look_series, a_leak_that_dwarfs_all_that_was_folded_counts_from_nothing)
{
	for (int i = 0; i < 30; i++) {
		begin(i);
		made_holding(look, "Small", "g", 1, 100);
		made_holding(look, FOLDED_NAME, "g", 900, 50000);
		if (i)
			made_holding(look, "Leak", "g", i, i * MIB);
		finish();
	}
	cr_expect_eq(of_type("Leak")->grown_bytes, 29 * MIB);
	expect_rate(of_type("Leak")->trend, VERDICT_GROWING, MIB * 3600);
}

Test(look_series, a_look_of_another_depth_changes_only_the_totals)
{
	for (int i = 0; i < 30; i++) {
		begin(i);
		look->depth = i < 27 ? LOOK_HOLDERS : LOOK_TYPES;
		made_holding(look, i < 27 ? "std::string" : "text", NULL, 1, (50 + i) * MIB);
		finish();
	}
	cr_expect_eq(look->growth.grown_bytes, 29 * MIB);
	expect_rate(look->growth.trend, VERDICT_GROWING, MIB * 3600);
	expect_rate(look->rss_trend, VERDICT_GROWING, MIB * 3600);
	cr_expect_eq(look->types->len, 1);
	cr_expect_eq(of_type("text")->grown_bytes, NOT_MEASURED);
	cr_expect_eq(of_type("text")->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(warning_at(look->warnings, 0)->kind, WARNING_NO_LOOK_IN_BASE);
}

Test(look_series, blocks_that_are_swapped_in_are_no_growth)
{
	for (int i = 0; i < 30; i++) {
		begin(i);
		made_holding(look, "Cache", "g", 1, (50 + i) * MIB);
		look->unread_bytes = (30 - i) * MIB;
		finish();
	}
	cr_expect_eq(of_type("Cache")->trend.verdict, VERDICT_UNKNOWN);
}

Test(look_series, names_that_come_and_go_for_days_leave_the_others_their_verdicts)
{
	for (int i = 0; i < 400; i++) {
		begin(i * 1000);
		made_holding(look, "Leak", "g_leak", 1, (1 + i) * MIB);
		for (int k = 0; k < 40; k++) {
			g_autofree char *thread = g_strdup_printf("thread %d", i * 40 + k);
			made_holding(look, "Request", thread, 1, 4096);
		}
		finish();
	}
	expect_rate(look_holder(look, 0)->growth.trend, VERDICT_GROWING, MIB * 3.6);
	cr_expect_eq(look->holders->len, 81, "those of now, and those of the first look");
	cr_expect_lt(look_series_bytes(series), 3 * MIB);
}

Test(look_series, one_size_that_rises_in_a_level_holder_is_no_growth)
{
	for (int i = 0; i < 30; i++) {
		begin(i);
		made_holding(look, "2,488-byte blocks", "g_cache", 1 + i, (1 + i) * MIB);
		made_holding(look, "1,000-byte blocks", "g_cache", 40 - i, (40 - i) * MIB);
		made_holding(look, "500-byte blocks", "g_log", 1 + i, (1 + i) * MIB);
		FOR_EACH(struct type_stats, type, look->types)
			type->kind = TYPE_SIZE;
		finish();
	}
	cr_expect_eq(of_type("2,488-byte blocks")->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(of_type("500-byte blocks")->trend.verdict, VERDICT_GROWING);
}
