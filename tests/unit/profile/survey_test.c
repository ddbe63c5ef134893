#include "rig.h"

#define SITES 5000
#define ADDRESSES 60000

/* The process whose block is at each address, or 0. */
static uint32_t owners[ADDRESSES];

static int64_t disown(uint32_t pid)
{
	int64_t count = 0;

	for (int i = 0; i < ADDRESSES; i++) {
		count += owners[i] == pid;
		owners[i] = owners[i] == pid ? 0 : owners[i];
	}
	return count;
}

/* Ids above SITES stand for the same frames as those below, and are named at random times. */
static void stir(struct rig *rig, GRand *random, int events)
{
	for (int i = 0; i < events; i++) {
		uint64_t address = 64ULL * g_rand_int_range(random, 1, ADDRESSES);
		uint64_t id = g_rand_int_range(random, 1, 2 * SITES);
		int choice = g_rand_int_range(random, 0, 10);

		rig->pid = rig->tid = 100 + (address / 64 % 8 == 0);
		if (choice < 9)
			owners[address / 64] = choice < 6 ? rig->pid : 0;
		if (choice < 6)
			rig_alloc(rig, address, id % 64, id);
		else if (choice < 9)
			rig_free(rig, address);
		else
			rig_name(rig, id, 1 + id % SITES);
	}
}

static void expect_same(const struct process_snapshot *got, const struct process_snapshot *want)
{
	int wrong = 0;

	cr_assert_eq(got->stacks->len, want->stacks->len);
	for (guint i = 0; i < got->stacks->len; i++)
		wrong += memcmp(process_stack(got, i), process_stack(want, i),
				offsetof(struct stack_stats, trend)) != 0;
	cr_expect_eq(wrong, 0);
	cr_expect_eq(got->nodes->len, want->nodes->len);
	cr_expect_eq(got->memory.pinned_page_bytes, want->memory.pinned_page_bytes);
	cr_expect_eq(got->quality.uncertain_bytes, want->quality.uncertain_bytes);
}

Test(survey, events_between_its_steps_do_not_change_what_it_shows)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 4; round++) {
		stir(rig, random, 60000);
		rig_survey(rig);
		AUTO(process_snapshot_unref)
		struct process_snapshot *undisturbed = MOVE(rig->process);

		struct survey *survey = survey_begin(rig->profile, RIG_START_NS + rig->now_ns);
		int steps = 0;
		int64_t departed = 0;
		do {
			stir(rig, random, 2000);
			if (++steps == 2 + round) {
				(round % 2 ? rig_end : rig_lose_frees)(rig);
				departed = round % 2 ? disown(rig->pid) : 0;
			}
		} while (!survey_step(survey));
		cr_expect_gt(steps, 5);
		expect_same(rig_finish(rig, survey), undisturbed);
		rig->departed_blocks += departed;
	}
}

Test(survey, it_can_be_finished_after_its_profile_is_freed)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_alloc(rig, 0x1000, 10, 1);
	rig_send(rig,
		 (struct event){ .kind = EVENT_MAP, .mapping = { 0x8000, 0x1000, .stack_id = 2 } });

	struct survey *survey = survey_begin(rig->profile, RIG_START_NS);
	g_clear_pointer(&rig->profile, profile_free);
	cr_expect(survey_step(survey));
	cr_expect_eq(rig_finish(rig, survey)->stacks->len, 0);
}

Test(survey, an_empty_profile_is_small_and_has_no_verdict)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	rig_tick(rig, 100);
	rig->now_ns = 10 * NS_PER_S;
	cr_expect_eq(rig_survey(rig)->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_lt(rig->allowance.used_bytes, 8192);
}
