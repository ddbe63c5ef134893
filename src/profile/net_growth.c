#include "profile/net_growth.h"

#include "base/clock.h"
#include "profile/kind_verdict.h"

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

	struct judgement net = kinds_judge_stack(settling->looks, suspect, &kinds);
	if (net.verdict == VERDICT_GROWING && most_went != 0 &&
	    suspect->stats->usage.live_blocks > 2)
		net = kinds_judge_across_sizes(suspect, &kinds, net);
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
		kinds_judge_net(&total, true, is_growing ? PLAIN_NET * own.per_hour : INFINITY);
	if (net.verdict == VERDICT_UNKNOWN && own.per_hour > 0 &&
	    kinds_are_level(&total, MOST_NET_OF_REPLACING * own.per_hour))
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

static bool is_fresh(const GPtrArray *counts, uint64_t stack)
{
	struct kind_share sum = { 0 };

	FOR_EACH_POINTER(const struct kind_count, count, counts) {
		for (guint i = kind_count_find_share(count, stack, 0);
		     i < count->shares->len && kind_count_share(count, i)->stack == stack; i++)
			kind_share_add(&sum, kind_count_share(count, i));
	}
	return sum.fresh_blocks > sum.blocks / 2;
}

void net_growth_report(const struct process_evidence *process, const struct suspect *suspect,
		       struct stack_stats *stats)
{
	struct judgement net = suspect->net;
	double in = suspect->evidence.in_per_hour, gain = net.per_hour / block_bytes(stats);

	stats->trend = trend_of(net);
	stats->is_fresh =
		net.verdict == VERDICT_GROWING && is_fresh(process->counts, suspect->stack);
	stats->doubt = net.verdict == VERDICT_UNKNOWN ? net.doubt : DOUBT_NONE;
	stats->wait_ns = net.verdict == VERDICT_UNKNOWN ? wait_ns(process, suspect) : NOT_MEASURED;
	/* A buffer or two that are resized have no flow to speak of. */
	if ((net.verdict != VERDICT_GROWING && net.verdict != VERDICT_REPLACING) ||
	    stats->usage.live_blocks <= 2)
		return;

	/* The two rates are of different spans, and their difference would pass for frees. */
	bool only_adds = !suspect->evidence.frees &&
			 net.per_hour > (1 - 2 * FEW_WENT) * suspect->evidence.judgement.per_hour;
	/* So would the error of a few samples, against a rate that the looks have counted. */
	double samples = in * window_hours(&process->window) * block_bytes(stats) /
			 MAX(suspect->evidence.grain_bytes, 1);
	if (!only_adds && net.verdict == VERDICT_GROWING && suspect->evidence.grain_bytes > 0 &&
	    (in - gain) * sqrt(samples) < 3 * in)
		return;
	in = only_adds ? gain : MAX(in, gain);
	stats->blocks_in_per_hour = llround(MIN(in, 4e18));
	stats->blocks_out_per_hour = llround(MIN(in - gain, 4e18));
}
