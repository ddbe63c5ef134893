#include "profile/net_growth.h"

#include "base/clock.h"

/* Shares of what a stack keeps. */
#define FEW_WENT 0.1
#define LEAST_NET 0.02
#define MOST_NET_OF_REPLACING 0.05
#define PLAIN_NET 0.5

#define LEAST_SAMPLES 3
#define HIDDEN_SAMPLES 6 /* a rise of so many has all but surely been sampled */
#define WANTED_SAMPLES 20
#define WANTED_LOOKS 8
#define CHANCE_ROOTS 4
#define MOSTLY_STALE 0.75
#define MOST_COMPARED 1000
#define BLOCK_OVERHEAD_BYTES 16

struct settling {
	const struct process_evidence *process;
	struct kind_looks *looks;
	const GArray *suspects;
	double kept_per_hour; /* by the rising stacks, with the allocator's overhead */
	double kept_blocks_per_hour;
	double most_blocks_per_hour[2]; /* by the two fastest */
	GPtrArray *going;		/* the suspects that give way */
	double going_per_hour;
};

static struct judgement judged(enum verdict verdict, double per_hour)
{
	return (struct judgement){ verdict, .per_hour = (float)per_hour };
}

static double block_bytes(const struct stack_stats *stats)
{
	const struct usage *usage = &stats->usage;
	double bytes = usage->live_bytes > usage->peak_bytes / 2
			       ? (double)usage->live_bytes / (double)usage->live_blocks
			       : (double)usage->alloc_bytes / (double)usage->allocs;
	return MAX(bytes, 1);
}

static double blocks_per_hour(const struct suspect *suspect)
{
	return suspect->evidence.judgement.per_hour / block_bytes(suspect->stats);
}

static double going_per_hour(const struct suspect *suspect)
{
	return MAX(suspect->evidence.going_per_hour, -suspect->evidence.judgement.per_hour);
}

/* What the stacks that give way lose in blocks of this one's sizes. Of very many, it is all. */
static double like_going_per_hour(const struct settling *settling, const struct stack_stats *own)
{
	double sum = 0;

	if (settling->going->len > MOST_COMPARED)
		return settling->going_per_hour;
	FOR_EACH_POINTER(const struct suspect, other, settling->going) {
		if (other->stats->min_size_bytes - BLOCK_OVERHEAD_BYTES <= own->max_size_bytes &&
		    own->min_size_bytes - BLOCK_OVERHEAD_BYTES <= other->stats->max_size_bytes)
			sum += going_per_hour(other);
	}
	return sum;
}

static bool is_near(double rate, double wanted, double error)
{
	return fabs(rate - wanted) <= 0.1 * fabs(wanted) + 2.5 * error;
}

static enum doubt want_of_looks(const struct settling *settling)
{
	return settling->process->counts->len ? DOUBT_FEW_LOOKS : DOUBT_NO_LOOKS;
}

/* Of two rising stacks, one that keeps just as many blocks as the process gains is the one that
 * grows. Of more, some others together might match as well. */
static bool alone_matches_gain(const struct settling *settling, const struct suspect *suspect)
{
	double gain = settling->kept_blocks_per_hour - settling->process->unknown_frees_per_hour;
	const double *most = settling->most_blocks_per_hour;
	double largest_other = blocks_per_hour(suspect) < most[0] ? most[0] : most[1];

	if (!is_near(blocks_per_hour(suspect), gain, 0))
		return false;
	double rest = settling->kept_blocks_per_hour - blocks_per_hour(suspect) - largest_other;
	return rest < FEW_WENT * gain && !is_near(largest_other, gain, 0.1 * gain);
}

/* Whether resident memory rose by all that the stacks kept, or all but a little of this one's. A
 * small part of that could hide in the allocator's overhead. */
static bool memory_agrees(const struct settling *settling, double per_hour)
{
	struct judgement anon = settling->process->anon;

	return anon.verdict == VERDICT_GROWING && anon.per_hour < 1.5 * settling->kept_per_hour &&
	       per_hour > settling->kept_per_hour / 4 &&
	       settling->kept_per_hour - anon.per_hour < 0.2 * per_hour;
}

static struct judgement without_looks(const struct settling *settling,
				      const struct suspect *suspect)
{
	struct judgement own = suspect->evidence.judgement;
	bool older_tell =
		settling->process->coverage->from_start ||
		settling->process->unknown_frees_per_hour < FEW_WENT * blocks_per_hour(suspect) ||
		alone_matches_gain(settling, suspect);

	if (own.verdict != VERDICT_GROWING || memory_agrees(settling, own.per_hour) ||
	    (older_tell && like_going_per_hour(settling, suspect->stats) < FEW_WENT * own.per_hour))
		return own;
	return doubted(own, want_of_looks(settling));
}

/* `plain` is a rate that needs no more proof: the stack is seen to keep twice as much. */
static struct judgement judge_net(const struct curve *net, bool can_fall, double plain_per_hour)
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

/* Whether it rises by less than this at most. */
static bool is_level(const struct curve *curve, double most_per_hour)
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
static struct judgement among_rivals(const struct settling *settling, const struct suspect *suspect,
				     const struct stack_kinds *kinds, struct flows flows,
				     struct judgement net)
{
	g_autoptr(GArray) rivals = stack_kinds_rivals(settling->looks, suspect, kinds);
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
	struct judgement at_least = judge_net(&least, true, flows.plain);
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

static struct judgement judge_gain(const struct settling *settling, const struct suspect *suspect,
				   const struct stack_kinds *kinds, struct flows flows,
				   struct judgement net)
{
	if (flows.own <= 0)
		return doubted(suspect->evidence.judgement, DOUBT_UNSETTLED);
	if (flows.rivals > MOST_NET_OF_REPLACING * flows.net)
		net = among_rivals(settling, suspect, kinds, flows, net);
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
	enum verdict all_sizes = judge_net(&kinds->families, true, INFINITY).verdict;
	return samples < WANTED_SAMPLES &&
	       (all_sizes == VERDICT_GROWING || all_sizes == VERDICT_UNKNOWN);
}

static struct judgement with_looks(const struct settling *settling, const struct suspect *suspect,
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
	struct judgement net = judge_net(&kinds->net, !only_adds, flows.plain);
	double surely_kept = flows.own - 2 * kinds->own_error / flows.hours;
	double slight_per_hour = MOST_NET_OF_REPLACING * surely_kept;
	double block = block_bytes(suspect->stats) / kinds->asked_share;
	bool stays = net.verdict != VERDICT_GROWING &&
		     (is_level(&kinds->net, slight_per_hour) ||
		      (is_level(&kinds->net_blocks, slight_per_hour / block / 5) &&
		       flows.net < 3 * slight_per_hour));
	bool is_steady = net.verdict == VERDICT_STEADY || net.verdict == VERDICT_SHRINKING;
	bool replaces = most_went > FEW_WENT * flows.own && surely_kept > 0 && own.per_hour > 0;

	if (replaces && stays)
		return judge_replacing(suspect, kinds, flows);
	if (is_steady && !replaces && own.verdict != VERDICT_GROWING)
		return is_sampled && may_grow_unseen(suspect, kinds, net)
			       ? doubted(own, DOUBT_FEW_SAMPLES)
			       : judged(VERDICT_STEADY, 0);

	struct judgement gain = judge_gain(settling, suspect, kinds, flows, net);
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
	       judge_net(&kinds->families, true, INFINITY).verdict != VERDICT_GROWING;
}

/* A holder that loses as many blocks as it gets, or as many bytes, may be a cache whose entries
 * have changed in size. */
static struct judgement across_sizes(const struct suspect *suspect, const struct stack_kinds *kinds,
				     struct judgement net)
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

/* Under sampling, a stack that seems level may keep blocks of which none was sampled. */
static struct judgement confirm_level(const struct settling *settling,
				      const struct suspect *suspect, struct judgement level)
{
	const struct stack_stats *stats = suspect->stats;
	double hidden_bytes = HIDDEN_SAMPLES * suspect->evidence.grain_bytes;

	if (kind_looks_count(settling->looks) < LEAST_POINTS ||
	    kind_looks_lack_kinds(settling->looks))
		return suspect->evidence.has_ample_samples ? level
							   : doubted(level, DOUBT_FEW_SAMPLES);
	return kind_looks_unclaimed_bytes(settling->looks, stats->min_size_bytes,
					  stats->max_size_bytes) < hidden_bytes
		       ? doubted(level, DOUBT_FEW_SAMPLES)
		       : level;
}

/* One step is all that a short run may see of a vector, while memory shows it being filled. */
static bool may_be_filling(const struct settling *settling, const struct suspect *suspect)
{
	struct judgement own = suspect->evidence.judgement, anon = settling->process->anon;
	double rise_bytes = anon.per_hour * window_hours(&settling->process->window);

	return own.verdict == VERDICT_STEADY && own.per_hour > 0 &&
	       suspect->stats->usage.live_blocks == 1 && anon.verdict == VERDICT_GROWING &&
	       (double)suspect->stats->usage.live_bytes > rise_bytes / 2;
}

static struct judgement settle(const struct settling *settling, const struct suspect *suspect)
{
	const struct process_evidence *process = settling->process;
	struct judgement own = suspect->evidence.judgement;
	bool is_sampled = suspect->evidence.grain_bytes > 0;
	bool is_level = own.verdict == VERDICT_STEADY || own.verdict == VERDICT_CHURN;
	double most_went = settling->going_per_hour;

	if (!process->coverage->from_start)
		most_went +=
			process->unknown_frees_per_hour * (double)suspect->stats->max_size_bytes;
	if (own.doubt == DOUBT_TOO_EARLY || own.in_steps || own.verdict == VERDICT_SHRINKING ||
	    suspect->evidence.is_seen_in_glimpses)
		return own;
	if (may_be_filling(settling, suspect))
		return doubted(own, DOUBT_UNSETTLED);
	/* So many of its blocks are sampled that no rise could hide. */
	if (is_level && HIDDEN_SAMPLES * suspect->evidence.grain_bytes < MIN_RISE_BYTES)
		return own;
	/* Older blocks only go, so they cannot make a level stack grow. */
	if (!is_sampled && (!suspect_rises(suspect) || most_went <= LEAST_NET * own.per_hour))
		return own;

	__attribute__((cleanup(stack_kinds_clear))) struct stack_kinds kinds = { 0 };
	if (!stack_kinds_find(settling->looks, suspect, &kinds))
		return is_level ? confirm_level(settling, suspect, own)
				: without_looks(settling, suspect);

	struct judgement net = with_looks(settling, suspect, &kinds);
	if (net.verdict == VERDICT_GROWING && most_went != 0 &&
	    suspect->stats->usage.live_blocks > 2)
		net = across_sizes(suspect, &kinds, net);
	bool is_own_level = is_level && net.verdict != VERDICT_GROWING &&
			    (net.verdict != VERDICT_UNKNOWN || suspect->evidence.has_ample_samples);
	if (is_own_level)
		return confirm_level(settling, suspect, own);
	return net.verdict == VERDICT_STEADY ? confirm_level(settling, suspect, net) : net;
}

/* The heap as if it were one stack's. */
static struct judgement judge_whole(const struct settling *settling)
{
	const struct process_evidence *process = settling->process;
	const struct coverage *coverage = process->coverage;
	struct judgement own = process->whole.judgement;
	bool is_exact = !coverage_is_sampled(coverage);
	bool has_older = !coverage->from_start && process->unknown_frees_per_hour != 0;

	if (own.doubt == DOUBT_TOO_EARLY ||
	    (is_exact && (!has_older || (own.verdict != VERDICT_GROWING && !own.doubt))))
		return own;
	if (kind_looks_count(settling->looks) < 2) {
		if (own.verdict != VERDICT_GROWING)
			return is_exact || own.doubt || process->whole.has_ample_samples
				       ? own
				       : doubted(own, DOUBT_FEW_SAMPLES);
		return !has_older || memory_agrees(settling, own.per_hour)
			       ? own
			       : doubted(own, want_of_looks(settling));
	}

	struct curve total = kind_looks_total(settling->looks, coverage->min_size_bytes,
					      coverage->max_size_bytes);
	bool is_growing = own.verdict == VERDICT_GROWING;
	struct judgement net =
		judge_net(&total, true, is_growing ? PLAIN_NET * own.per_hour : INFINITY);
	if (net.verdict == VERDICT_UNKNOWN && own.per_hour > 0 &&
	    is_level(&total, MOST_NET_OF_REPLACING * own.per_hour))
		return judged(VERDICT_STEADY, 0);
	return net.verdict == VERDICT_STEADY && own.verdict == VERDICT_CHURN ? own : net;
}

/* The sum is noisier than its parts, so the process's verdict also weighs those of its stacks. */
static struct judgement judge_process(const struct settling *settling)
{
	struct judgement whole = judge_whole(settling);
	double growing = 0, net = 0;
	bool replaces = false;

	FOR_EACH(const struct suspect, suspect, settling->suspects) {
		enum verdict verdict = suspect->net.verdict;
		growing += verdict == VERDICT_GROWING ? suspect->net.per_hour : 0;
		net += verdict == VERDICT_GROWING || verdict == VERDICT_SHRINKING
			       ? suspect->net.per_hour
			       : 0;
		replaces |= verdict == VERDICT_REPLACING;
	}
	if (whole.doubt == DOUBT_TOO_EARLY)
		return whole;
	if (whole.verdict == VERDICT_GROWING)
		return whole.per_hour < 1.5 * net && net > growing / 2
			       ? judged(VERDICT_GROWING, net)
			       : whole;
	/* Not if what one stack gains, others lose. */
	double tracked = settling->process->whole.judgement.per_hour;
	if (net > growing / 2 && tracked > -net && (replaces || net > fabs(tracked) / 10))
		return judged(VERDICT_GROWING, net);
	if (replaces && (whole.verdict == VERDICT_STEADY || whole.verdict == VERDICT_CHURN))
		return judged(VERDICT_REPLACING, 0);
	return whole;
}

struct judgement net_growth_settle(const struct process_evidence *process, GArray *suspects)
{
	AUTO(kind_looks_free)
	struct kind_looks *looks =
		kind_looks_new(process->counts, &process->window, process->coverage, suspects);
	g_autoptr(GPtrArray) going = g_ptr_array_new();
	struct settling settling = { process, looks, suspects, .going = going };
	double *most = settling.most_blocks_per_hour;

	FOR_EACH(const struct suspect, suspect, suspects) {
		if (suspect_gives_way(suspect)) {
			g_ptr_array_add(going, (void *)suspect);
			settling.going_per_hour += going_per_hour(suspect);
		}
		if (!suspect_rises(suspect))
			continue;
		/* A vector may have touched only what it holds, which is what its rate is of. */
		settling.kept_per_hour += suspect->evidence.judgement.per_hour +
					  BLOCK_OVERHEAD_BYTES * blocks_per_hour(suspect);
		settling.kept_blocks_per_hour += blocks_per_hour(suspect);
		most[1] = MAX(most[1], MIN(most[0], blocks_per_hour(suspect)));
		most[0] = MAX(most[0], blocks_per_hour(suspect));
	}
	FOR_EACH(struct suspect, suspect, suspects)
		suspect->net = settle(&settling, suspect);
	return judge_process(&settling);
}

static int64_t wait_ns(const struct process_evidence *process, const struct suspect *suspect)
{
	double now_ns = (double)process->window.now_ns;
	double samples =
		(double)suspect->stats->usage.live_bytes / MAX(suspect->evidence.grain_bytes, 1);

	switch (suspect->net.doubt) {
	case DOUBT_TOO_EARLY:
		return llround(MAX(now_ns / 2, 2 * MIN_RUN_NS - now_ns));
	case DOUBT_FEW_SAMPLES:
		return llround(now_ns * CLAMP(WANTED_SAMPLES / MAX(samples, 1) - 1, 1, 10));
	case DOUBT_FEW_LOOKS:
		return llround(now_ns * MAX((double)WANTED_LOOKS / process->counts->len - 1, 1));
	case DOUBT_UNSETTLED:
	case DOUBT_SHARED_KIND:
	case DOUBT_OTHER_SIZES:
		return llround(now_ns);
	default:
		return NOT_MEASURED;
	}
}

void net_growth_report(const struct process_evidence *process, const struct suspect *suspect,
		       struct stack_stats *stats)
{
	struct judgement net = suspect->net;
	double in = suspect->evidence.in_per_hour, gain = net.per_hour / block_bytes(stats);

	stats->trend = trend_of(net);
	stats->doubt = net.verdict == VERDICT_UNKNOWN ? net.doubt : DOUBT_NONE;
	stats->wait_ns = net.verdict == VERDICT_UNKNOWN ? wait_ns(process, suspect) : NOT_MEASURED;
	/* A buffer or two that are resized have no flow to speak of. */
	if ((net.verdict != VERDICT_GROWING && net.verdict != VERDICT_REPLACING) ||
	    stats->usage.live_blocks <= 2)
		return;

	/* The two rates are of different spans, and their difference would pass for frees. */
	bool only_adds = !suspect->evidence.frees &&
			 net.per_hour > (1 - 2 * FEW_WENT) * suspect->evidence.judgement.per_hour;
	in = only_adds ? gain : MAX(in, gain);
	stats->blocks_in_per_hour = llround(MIN(in, 4e18));
	stats->blocks_out_per_hour = llround(MIN(in - gain, 4e18));
}
