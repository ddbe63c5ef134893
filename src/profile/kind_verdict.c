#include "profile/kind_verdict.h"

#define LEAST_SAMPLES 3
#define CHANCE_ROOTS 4
#define MOSTLY_STALE 0.75

struct judgement kinds_judge_net(const struct curve *net, bool can_fall, double plain_per_hour)
{
	struct level_nature nature = { .floor = MIN_RISE_BYTES, .can_fall = can_fall, true };
	struct judgement judgement = curve_judge(net, nature);
	struct slope whole = curve_slope(net, 0), window = curve_slope(net, net->first);

	if (judgement.verdict != VERDICT_GROWING &&
	    whole.per_hour - 2 * whole.error > plain_per_hour && window.per_hour > plain_per_hour)
		return judged(VERDICT_GROWING, whole.per_hour);
	if (judgement.verdict == VERDICT_UNKNOWN && net->count < WANTED_LOOKS)
		judgement.doubt = DOUBT_FEW_LOOKS;
	return judgement;
}

bool kinds_are_level(const struct curve *curve, double most_per_hour)
{
	struct slope slope = curve_slope(curve, 0), window = curve_slope(curve, curve->first);

	if (curve->count < LEAST_POINTS)
		return slope.per_hour <= most_per_hour / 5 && window.per_hour <= most_per_hour / 5;
	return curve_judge(curve, (struct level_nature){ .floor = 1, .can_fall = true, true })
			       .verdict != VERDICT_GROWING &&
	       slope.per_hour + 2 * slope.error <= most_per_hour &&
	       window.per_hour - 2 * window.error <= most_per_hour;
}

/* Some rates over the looks. */
struct flows {
	double hours;
	double own;
	double rivals;
	double net;
	double went; /* of the older blocks */
	double plain;
};

static struct flows flows_of(const struct suspect *suspect, const struct stack_kinds *kinds)
{
	struct judgement own = suspect->evidence.judgement;
	struct slope slope = curve_slope(&kinds->own, 0);
	const double *older = kinds->older.levels;
	unsigned last = kinds->older.count - 1;
	/* Blocks that were allocated during a look pass for older ones. */
	double left = last > 1 ? MIN(older[last], older[last - 1]) : older[last];
	bool is_growing = own.verdict == VERDICT_GROWING;
	double kept = MAX(slope.per_hour, is_growing ? own.per_hour / kinds->asked_share : 0);

	/* A stack may give way only after it has filled its container. */
	double most = older[0];
	for (unsigned i = 1; i < last; i++)
		most = MAX(most, MIN(older[i], older[i + 1]));

	return (struct flows){
		.hours = slope.hours,
		.own = kept,
		.rivals = MAX(curve_slope(&kinds->rivals, 0).per_hour, 0),
		.net = curve_slope(&kinds->net, 0).per_hour,
		.went = (most - left) / slope.hours,
		.plain = is_growing ? PLAIN_NET * kept : INFINITY,
	};
}

/* The kinds grow, by `net`, and other stacks add to them too. */
static struct judgement among_rivals(const struct kind_looks *looks, const struct suspect *suspect,
				     const struct stack_kinds *kinds, struct flows flows,
				     struct judgement net)
{
	g_autoptr(GArray) rivals = stack_kinds_rivals(looks, suspect, kinds);
	double own_error = kinds->own_error / flows.hours,
	       went = flows.own + flows.rivals - flows.net;
	bool rival_fits = false, one_may_replace = is_near(flows.own, went, own_error);
	bool is_one_site = true;

	FOR_EACH(const struct rival, rival, rivals) {
		rival_fits |= is_near(rival->per_hour, flows.net, rival->error);
		one_may_replace |= is_near(rival->per_hour, went, rival->error);
		is_one_site &= rival->location == suspect->location;
	}
	bool fits = is_near(flows.own, flows.net, own_error);
	if (net.verdict == VERDICT_GROWING && fits && !rival_fits && own_error < flows.own / 2)
		return net;

	/* As if every older block that went had been this stack's. */
	struct curve least = kinds->net;
	for (unsigned i = 0; i < least.count; i++)
		least.levels[i] -= kinds->rivals.levels[i];
	struct judgement at_least = kinds_judge_net(&least, true, flows.plain);
	double part = flows.own / (flows.own + flows.rivals);
	if (at_least.verdict == VERDICT_GROWING &&
	    at_least.per_hour * flows.hours > 3 * kinds->rivals_error &&
	    at_least.per_hour > LEAST_NET * flows.own)
		return judged(VERDICT_GROWING, at_least.per_hour);

	/* Callers of one function that fills one container. */
	if (net.verdict == VERDICT_GROWING && is_one_site && !fits && !rival_fits &&
	    !one_may_replace)
		return judged(VERDICT_GROWING, part * net.per_hour);
	return doubted(net, net.verdict == VERDICT_GROWING ? DOUBT_SHARED_KIND : net.doubt);
}

/* Under sampling, the kinds may grow by the doing of a stack that has no sample. */
static bool samples_bear_out(const struct suspect *suspect, const struct stack_kinds *kinds,
			     struct flows flows, double net_per_hour)
{
	double grain = suspect->evidence.grain_bytes;
	double net_bytes = net_per_hour * flows.hours, own_bytes = flows.own * flows.hours;
	double error = sqrt(grain * MAX(net_bytes, 0));

	return grain == 0 ||
	       (kinds->new_samples >= LEAST_SAMPLES && own_bytes > net_bytes / 2 - 2 * error &&
		net_bytes > HIDDEN_SAMPLES * grain);
}

static struct judgement judge_gain(const struct kind_looks *looks, const struct suspect *suspect,
				   const struct stack_kinds *kinds, struct flows flows,
				   struct judgement net)
{
	if (flows.own <= 0)
		return doubted(suspect->evidence.judgement, DOUBT_UNSETTLED);
	if (flows.rivals > MOST_NET_OF_REPLACING * flows.net)
		net = among_rivals(looks, suspect, kinds, flows, net);
	if (net.verdict != VERDICT_GROWING)
		return doubted(net, net.doubt ?: DOUBT_UNSETTLED);
	if (!samples_bear_out(suspect, kinds, flows, net.per_hour))
		return doubted(net, DOUBT_FEW_SAMPLES);
	if (net.per_hour < LEAST_NET * flows.own)
		return doubted(net, DOUBT_UNSETTLED);

	double most_per_hour = flows.own + 3 * kinds->own_error / flows.hours;
	return judged(VERDICT_GROWING, MIN(net.per_hour, 1.2 * most_per_hour) * kinds->asked_share);
}

/* A lost block that lands where an older one was freed seems to take that one's place, if the
 * pointer to it was never cleared. So does one that refills a slot of a table. */
static bool lands_behind_stale_pointers(const struct suspect *suspect,
					const struct stack_kinds *kinds)
{
	return !suspect->frees_own && kinds->puts_elsewhere && kinds->stale_share > FEW_WENT &&
	       suspect->evidence.late_share > 0.7 * kinds->stale_share;
}

static struct judgement judge_replacing(const struct suspect *suspect,
					const struct stack_kinds *kinds, struct flows flows)
{
	bool refills = !kinds->puts_elsewhere && suspect->evidence.prompt_share >= MOSTLY_STALE &&
		       flows.net > -FEW_WENT * flows.own;
	double most_stale = kinds->new_samples < WANTED_SAMPLES ? 0.5 : MOSTLY_STALE;
	struct slope late =
		curve_slope(&kinds->net, kinds->net.count - MIN(kinds->net.count, LEAST_POINTS));

	if (!suspect->frees_own && kinds->stale_share > most_stale && !refills)
		return doubted(suspect->evidence.judgement, DOUBT_STALE_POINTER);
	/* The older blocks went faster than its own came, and have run out. */
	if (flows.net < -FEW_WENT * flows.own &&
	    late.per_hour - 2 * late.error > PLAIN_NET * flows.own)
		return doubted(suspect->evidence.judgement, DOUBT_UNSETTLED);
	return judged(VERDICT_REPLACING, 0);
}

/* Though its kinds do not grow, a sampled stack may gain what another loses, or have more sizes
 * than its few samples show. */
static bool may_grow_unseen(const struct suspect *suspect, const struct stack_kinds *kinds,
			    struct judgement net)
{
	double samples = (double)suspect->stats->usage.alloc_bytes / suspect->evidence.grain_bytes;

	if (!suspect->frees_own &&
	    (kinds->new_samples || kinds->stale_share > 0 || net.verdict == VERDICT_SHRINKING))
		return true;
	enum verdict all_sizes = kinds_judge_net(&kinds->families, true, INFINITY).verdict;
	return samples < WANTED_SAMPLES &&
	       (all_sizes == VERDICT_GROWING || all_sizes == VERDICT_UNKNOWN);
}

struct judgement kinds_judge_stack(const struct kind_looks *looks, const struct suspect *suspect,
				   const struct stack_kinds *kinds)
{
	struct judgement own = suspect->evidence.judgement;
	struct flows flows = flows_of(suspect, kinds);
	bool is_sampled = suspect->evidence.grain_bytes > 0;
	double most_went = flows.went + 3 * kinds->older_error / flows.hours;
	/* A step before the window adds to the rate over the looks, and not to the stack's own. */
	double least_kept = own.verdict == VERDICT_GROWING
				    ? MIN(flows.own, 1.5 * own.per_hour / kinds->asked_share)
				    : flows.own;

	if (lands_behind_stale_pointers(suspect, kinds))
		return own;
	if (most_went <= FEW_WENT * least_kept && !is_sampled) {
		own.per_hour -= (float)(MAX(flows.went, 0) * kinds->asked_share);
		if (own.verdict == VERDICT_GROWING || most_went <= LEAST_NET * flows.own)
			return own;
	}

	bool only_adds = !suspect->evidence.frees && flows.own < flows.net / PLAIN_NET;
	struct judgement net = kinds_judge_net(&kinds->net, !only_adds, flows.plain);
	double surely_kept = flows.own - 2 * kinds->own_error / flows.hours;
	double slight_per_hour = MOST_NET_OF_REPLACING * surely_kept;
	double block = block_bytes(suspect->stats) / kinds->asked_share;
	bool stays = net.verdict != VERDICT_GROWING &&
		     (kinds_are_level(&kinds->net, slight_per_hour) ||
		      (kinds_are_level(&kinds->net_blocks, slight_per_hour / block / 5) &&
		       flows.net < 3 * slight_per_hour));
	bool is_steady = net.verdict == VERDICT_STEADY || net.verdict == VERDICT_SHRINKING;
	bool replaces = most_went > FEW_WENT * flows.own && surely_kept > 0 && own.per_hour > 0;

	if (replaces && stays)
		return judge_replacing(suspect, kinds, flows);
	if (is_steady && !replaces && own.verdict != VERDICT_GROWING)
		return is_sampled && may_grow_unseen(suspect, kinds, net)
			       ? doubted(own, DOUBT_FEW_SAMPLES)
			       : judged(VERDICT_STEADY, 0);

	struct judgement gain = judge_gain(looks, suspect, kinds, flows, net);
	bool stands = own.verdict == VERDICT_GROWING && most_went < 2 * FEW_WENT * least_kept &&
		      (!is_steady || flows.rivals > 0);
	return gain.verdict != VERDICT_GROWING && stands ? own : gain;
}

/* In a full cache of many sizes, the count of each size wanders by about its square root. */
static bool may_be_chance_of_sizes(const struct suspect *suspect, const struct stack_kinds *kinds)
{
	struct flows flows = flows_of(suspect, kinds);
	const double *blocks = kinds->net_blocks.levels;
	unsigned last = kinds->net_blocks.count - 1;

	return flows.went > FEW_WENT * flows.own &&
	       kinds->family_blocks.levels[last] > 2 * blocks[last] &&
	       blocks[last] - blocks[0] < CHANCE_ROOTS * sqrt(MAX(blocks[last], 0)) &&
	       kinds_judge_net(&kinds->families, true, INFINITY).verdict != VERDICT_GROWING;
}

struct judgement kinds_judge_across_sizes(const struct suspect *suspect,
					  const struct stack_kinds *kinds, struct judgement net)
{
	double blocks = net.per_hour / block_bytes(suspect->stats);
	double gain = curve_slope(&kinds->families, 0).per_hour * kinds->asked_share;
	bool has_as_many = fabs(curve_slope(&kinds->family_blocks, 0).per_hour) <
			   MOST_NET_OF_REPLACING * blocks;

	if (lands_behind_stale_pointers(suspect, kinds))
		return net;
	if (may_be_chance_of_sizes(suspect, kinds))
		return doubted(net, DOUBT_UNSETTLED);
	if (!has_as_many && fabs(gain) > FEW_WENT * net.per_hour)
		return net;
	return gain < 2 * FEW_WENT * net.per_hour
		       ? doubted(net, DOUBT_OTHER_SIZES)
		       : judged(VERDICT_GROWING, MIN(gain, net.per_hour));
}
