#include "rig.h"
#include "snapshot/figure_warnings.h"

/* The one warning that the profile earns, or NULL if it earns none. */
static const char *only_warning(struct rig *rig)
{
	rig_survey(rig);
	figure_warnings_add(rig->process);
	cr_assert_leq(rig->process->warnings->len, 1);
	return rig->process->warnings->len ? warning_at(rig->process->warnings, 0)->text : NULL;
}

static void expect_warning(struct rig *rig, const char *cause, const char *remedy)
{
	const char *warning = only_warning(rig);
	cr_assert_not_null(warning);
	cr_expect(strstr(warning, cause) && strstr(warning, remedy), "%s", warning);
}

static struct rig *healthy(struct coverage coverage)
{
	struct rig *rig = rig_new(coverage);
	rig_tick(rig, 1 << 20);
	rig_name_sites(rig, 1);
	rig_alloc(rig, 0x1000, 100, 1);
	return rig;
}

Test(warnings, drops_are_listed_by_kind)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_EXACT);
	cr_expect_null(only_warning(rig));
	rig_send(rig,
		 (struct event){ .kind = EVENT_LOSS, .loss = { 1200, .dropped_mappings = 1 } });
	expect_warning(rig, "inexact", "--ring-size");
	expect_warning(rig, "1,200 allocations, 1 mapping change.", "--sample-bytes");
}

Test(warnings, uncertain_blocks_are_explained)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_EXACT);
	rig_send(rig, (struct event){ .kind = EVENT_LOSS,
				      .loss.uncertain_before_ns = RIG_START_NS + rig->now_ns });
	expect_warning(rig, "100 B in 1 block may", "The probes were off");

	rig_lose_frees(rig);
	rig_survey(rig);
	figure_warnings_add(rig->process);
	const char *warning = warning_at(rig->process->warnings, 1)->text;
	cr_expect(strstr(warning, "100 B in 1 block may") && strstr(warning, "--ring-size"));
}

Test(warnings, the_memory_limit_names_its_option)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_EXACT);
	cr_expect_null(only_warning(rig));
	rig->allowance.limit_bytes = 1;
	rig_name(rig, 2, 2);
	expect_warning(rig, "inexact", "--max-memory");
}

Test(warnings, silence_is_not_health)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	expect_warning(rig, "cannot tell whether memory leaks", "--allocator");
}

Test(warnings, growth_that_the_probes_miss_is_named_unless_mappings_explain_it)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_EXACT);
	rig_tick(rig, 51 << 20);
	expect_warning(rig, "grew by 50.0 MiB", "--allocator");
	rig_send(rig, (struct event){ .kind = EVENT_MAP,
				      .mapping = { 1 << 30, 50 << 20, .stack_id = 1 } });
	cr_expect_null(only_warning(rig));
}

Test(warnings, broken_stacks_are_given_as_a_share)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_EXACT);
	rig_alloc(rig, 0x2000, 100, 77);
	expect_warning(rig, "50% of allocations", "frame pointers");
}

Test(warnings, sampled_figures_say_how_sure_they_are)
{
	AUTO(rig_destroy) struct rig *rig = healthy(RIG_SAMPLED(1 << 20));
	for (uint64_t i = 2; i <= 100; i++)
		rig_alloc(rig, i << 12, 100, 1);
	expect_warning(rig, "estimates", "100.0 MiB is within 20.0 MiB");
}
