/* Holds verdicts against shapes whose truth is known. docs/development.md has the method. */
#include <math.h>

#include "profile/verdict.h"
#include "shape_run.h"

#define USUAL_SEEDS "1-2"
#define RATE_TOLERANCE 0.2
#define VERDICTS (VERDICT_SHRINKING + 1)

static const char *const tracking_names[] = { "exact", "fixed", "auto" };
static const char *const looking_names[] = { "looks", "no looks" };

/* Stacks of one truth in one mode. */
struct score {
	int stacks;
	int verdicts[VERDICTS];
	int right;
	int wrong;
	int rates; /* of those that were found to grow, and have one */
	int close_rates;
};

struct scores {
	struct score of[TRACKINGS][LOOKINGS][TRUTHS];
	GString *wrong;
	GString *misses;
};

struct trial {
	size_t index;
	uint32_t seed;
	bool is_late;
	struct shape_settings settings;
};

/* Returns what is amiss, or NULL. A level stack that seems to shrink is neither right nor wrong. */
static const char *add_to_score(struct score *score, const struct part *part, struct trend trend,
				double true_per_hour)
{
	bool grows = part->truth != TRUTH_LEVEL;

	score->stacks++;
	score->verdicts[trend.verdict]++;
	if (trend.verdict == VERDICT_UNKNOWN)
		return "miss";
	if (grows != (trend.verdict == VERDICT_GROWING)) {
		score->wrong++;
		return "WRONG";
	}
	if (trend.verdict == VERDICT_SHRINKING && part->height >= 0)
		return "miss";
	score->right++;
	if (!grows || !true_per_hour)
		return NULL;
	score->rates++;
	if (fabs((double)trend.bytes_per_hour / true_per_hour - 1) > RATE_TOLERANCE)
		return "rate";
	score->close_rates++;
	return NULL;
}

static void score_part(struct scores *scores, const struct trial *trial, const struct part *part,
		       enum role role, const struct shape_findings *findings)
{
	double per_hour = part_bytes_per_step(part) * SHAPE_STEPS * NS_PER_HOUR /
			  (double)trial->settings.run_ns;

	for (int mode = 0; mode < TRACKINGS * LOOKINGS; mode++) {
		enum tracking tracking = mode / LOOKINGS;
		enum looking looking = mode % LOOKINGS;
		struct role_finding found = findings->of[tracking][looking][role];
		if (!found.has_row && part->truth == TRUTH_LEVEL)
			continue;

		const char *fault = add_to_score(&scores->of[tracking][looking][part->truth], part,
						 found.trend, per_hour);
		if (!fault)
			continue;
		GString *list = g_str_equal(fault, "WRONG") ? scores->wrong : scores->misses;
		g_string_append_printf(
			list, "%s: %s, %s: %s, seed %u, %s, %.0f s: %s is %s", fault,
			tracking_names[tracking], looking_names[looking], shape_name(trial->index),
			trial->seed, trial->is_late ? "late" : "launched",
			(double)trial->settings.run_ns / NS_PER_S, role_name(role),
			found.has_row ? verdict_name(found.trend.verdict) : "not listed");
		if (found.doubt)
			g_string_append_printf(list, " (doubt %d)", found.doubt);
		if (found.trend.verdict == VERDICT_GROWING)
			g_string_append_printf(list, " at %.0f B/s",
					       (double)found.trend.bytes_per_hour / 3600);
		g_string_append_printf(list, ", truly %s", truth_name(part->truth));
		if (part->truth != TRUTH_LEVEL && per_hour)
			g_string_append_printf(list, " at %.0f B/s", per_hour / 3600);
		g_string_append_c(list, '\n');
	}
}

static void run_trial(struct scores *scores, size_t index, uint32_t seed, bool is_late)
{
	static const uint64_t lengths_s[] = { 20, 20, 60, 300 };
	static const uint64_t intervals_kib[] = { 4, 64, 512 };
	struct trial trial = { index, seed, is_late,
			       .settings = { lengths_s[(index + seed) % 4] * NS_PER_S,
					     intervals_kib[(index + seed) % 3] << 10,
					     seed * 1000 + index } };
	g_autofree struct shape *shape = g_new0(struct shape, 1);

	shape_init(shape, index, seed, is_late);
	struct shape_findings findings = shape_run(shape, trial.settings);
	for (enum role role = ROLE_SETUP + 1; role < ROLES; role++) {
		if (shape->parts[role].exists)
			score_part(scores, &trial, &shape->parts[role], role, &findings);
	}
}

static void print_share(int count, int total)
{
	if (total)
		printf(" %.1f%% |", 100.0 * count / total);
	else
		printf(" |");
}

static void print_scores(const struct scores *scores)
{
	printf("%s%s\n| mode | truth |", scores->misses->str, scores->wrong->str);
	for (int verdict = 0; verdict < VERDICTS; verdict++)
		printf(" %s |", verdict_name(verdict));
	printf(" wrong | right | rates within 20%% |\n|---|---|");
	for (int column = 0; column < VERDICTS + 3; column++)
		printf("--:|");

	for (int row = 0; row < TRACKINGS * LOOKINGS * TRUTHS; row++) {
		enum tracking tracking = row / TRUTHS / LOOKINGS;
		enum looking looking = row / TRUTHS % LOOKINGS;
		const struct score *score = &scores->of[tracking][looking][row % TRUTHS];

		printf("\n| %s, %s | %s |", tracking_names[tracking], looking_names[looking],
		       truth_name(row % TRUTHS));
		for (int verdict = 0; verdict < VERDICTS; verdict++)
			printf(" %d |", score->verdicts[verdict]);
		printf(" %d |", score->wrong);
		print_share(score->right, score->stacks);
		print_share(score->close_rates, score->rates);
	}
	printf("\n");
	fflush(stdout);
}

static void run_trials(struct scores *scores, const char *only_shape, const char *seeds)
{
	g_auto(GStrv) ends = g_strsplit(seeds, "-", 2);
	guint64 first = 0;
	guint64 last = 0;
	bool is_known = false;

	cr_assert(ends[0] && g_ascii_string_to_unsigned(ends[0], 10, 0, INT_MAX, &first, NULL) &&
			  g_ascii_string_to_unsigned(ends[1] ?: ends[0], 10, first, INT_MAX, &last,
						     NULL),
		  "HEAPWATCH_SHAPE_SEEDS must be like 7 or 1-20");
	for (size_t index = 0; shape_name(index); index++) {
		if (only_shape && !g_str_equal(only_shape, shape_name(index)))
			continue;
		is_known = true;
		for (uint32_t seed = first; seed <= last; seed++) {
			run_trial(scores, index, seed, false);
			run_trial(scores, index, seed, true);
		}
	}
	cr_assert(is_known, "HEAPWATCH_SHAPE must be a name from shape_catalog.c");
}

/* Growth counts as found only if its rate is close too. */
static void expect_right(const struct scores *scores, enum tracking tracking, enum truth truth,
			 int least_percent)
{
	const struct score *score = &scores->of[tracking][WITH_LOOKS][truth];
	int right = score->right - (score->rates - score->close_rates);

	cr_expect(score->stacks && 100 * right >= least_percent * score->stacks,
		  "%s: %d of %d %s stacks are right; HEAPWATCH_SHAPE_SEEDS=" USUAL_SEEDS
		  " lists the rest",
		  tracking_names[tracking], right, score->stacks, truth_name(truth));
}

Test(shapes, the_error_of_samples_does_not_pass_for_frees)
{
	g_autofree struct shape *shape = g_new(struct shape, 1);
	int growing = 0;
	cr_assert_str_eq(shape_name(0), "leak");

	for (uint32_t seed = 1; seed <= 10; seed++) {
		*shape = (struct shape){ 0 };
		shape_init(shape, 0, seed, true);
		struct shape_findings findings =
			shape_run(shape, (struct shape_settings){ 20 * NS_PER_S, 16 << 10, seed });

		for (int sampled = TRACKING_FIXED; sampled < TRACKINGS; sampled++) {
			for (enum role role = 0; role < ROLES; role++) {
				struct role_finding found = findings.of[sampled][WITH_LOOKS][role];
				growing += found.trend.verdict == VERDICT_GROWING;
				cr_expect_leq(found.blocks_out_per_hour, 0, "seed %u", seed);
			}
		}
	}
	cr_expect_geq(growing, 10);
}

Test(shapes, verdicts_agree_with_the_truth)
{
	const char *only_shape = getenv("HEAPWATCH_SHAPE");
	const char *seeds = getenv("HEAPWATCH_SHAPE_SEEDS");
	g_autoptr(GString) wrong = g_string_new(NULL);
	g_autoptr(GString) misses = g_string_new(NULL);
	struct scores scores = { .wrong = wrong, .misses = misses };

	run_trials(&scores, only_shape, seeds ?: USUAL_SEEDS);
	if (only_shape || seeds)
		print_scores(&scores);
	cr_expect_eq(wrong->len, 0, "%s", only_shape || seeds ? "see WRONG above" : wrong->str);
	if (only_shape)
		return;
	expect_right(&scores, TRACKING_EXACT, TRUTH_GROWING, 99);
	expect_right(&scores, TRACKING_AUTO, TRUTH_GROWING, 90);
	/* Or it would do to say `unknown` of all that does not grow. */
	expect_right(&scores, TRACKING_EXACT, TRUTH_LEVEL, 80);
	expect_right(&scores, TRACKING_AUTO, TRUTH_LEVEL, 80);
}

Test(shapes, rare_coincidences_give_no_wrong_verdict)
{
	g_autoptr(GString) wrong = g_string_new(NULL);
	g_autoptr(GString) misses = g_string_new(NULL);
	struct scores scores = { .wrong = wrong, .misses = misses };

	run_trials(&scores, "wave", "89"); /* its period is near that of the intervals */
	run_trials(&scores, "step", "34"); /* just before the window */
	run_trials(&scores, "leak-in-cache-holder", "184");	  /* the older blocks run out */
	run_trials(&scores, "leak-in-cache-holder", "107");	  /* only the cache has samples */
	run_trials(&scores, "leak-behind-stale-pointers", "199"); /* four samples */
	cr_expect_eq(wrong->len, 0, "%s", wrong->str);
}

/* What each part holds at the end of each step, for twice the length of a run. */
static void trace(struct shape *shape, int64_t levels[ROLES][SHAPE_LAST_STEP])
{
	g_autofree uintptr_t *slots = g_new0(uintptr_t, SHAPE_SLOTS);

	for (enum role role = 0; role < ROLES; role++)
		shape->parts[role].slots = slots;
	while (shape->step < SHAPE_LAST_STEP) {
		for (struct shape_call call; shape_next(shape, &call);)
			continue;
		for (enum role role = 0; shape->step > 0 && role < ROLES; role++)
			levels[role][shape->step - 1] = shape->parts[role].live_bytes;
	}
}

static int64_t highest(const int64_t *levels, int first, int end)
{
	int64_t most = 0;
	for (int step = first; step < end; step++)
		most = MAX(most, levels[step]);
	return most;
}

/* The judge is itself judged, by what each part goes on to do after the run. */
Test(shapes, what_is_called_growing_goes_on_and_the_rest_does_not)
{
	static int64_t levels[ROLES][SHAPE_LAST_STEP];

	for (size_t trial = 0; shape_name(trial / 4); trial++) {
		g_autofree struct shape *shape = g_new0(struct shape, 1);
		shape_init(shape, trial / 4, trial % 4, trial % 2);
		trace(shape, levels);

		for (enum role role = 0; role < ROLES; role++) {
			const struct part *part = &shape->parts[role];
			double during = (double)highest(levels[role], 0, SHAPE_STEPS);
			double after = (double)highest(levels[role], SHAPE_STEPS, SHAPE_LAST_STEP);
			double promised = part_bytes_per_step(part) * SHAPE_STEPS;
			bool holds = after <= 1.5 * during;
			if (part->truth != TRUTH_LEVEL)
				holds = promised ? fabs((after - during) / promised - 1) < 0.5
						 : after > during;
			cr_expect(holds, "%s of %s: %.0f B, then %.0f", role_name(role),
				  shape_name(trial / 4), during, after);
		}
	}
}
