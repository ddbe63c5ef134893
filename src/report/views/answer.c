#include "report/views/answer.h"

#include <math.h>

#include "base/clock.h"
#include "report/look_facts.h"
#include "snapshot/figures.h"
#include "snapshot/pools.h"

#define FINE_SAMPLE_BYTES 64 /* nearly every block is sampled */
#define WEIGHTY_BYTES (64 << 10)
#define CLOSE_SHARE 0.01   /* a standard error, of the live heap */
#define WEIGHTY_SHARE 0.01 /* of the live heap */
#define NOTABLE_SHARE 0.1  /* of a cause's live bytes */
#define SLIGHT_SHARE 0.02  /* of the whole heap */
#define LONG_WATCH_NS (60 * NS_PER_S)

double answer_share(const struct answer *answer, int64_t bytes_per_hour)
{
	int64_t whole = trend_growth(answer->trend);

	return whole > 0 ? (double)bytes_per_hour / (double)whole : NAN;
}

bool process_wanted_looks(const struct process_snapshot *process)
{
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (warning->kind == WARNING_NO_LOOK)
			return true;
	}
	return process->look;
}

bool process_has_verdicts(const struct process_snapshot *process)
{
	bool has_any = process->trend.verdict != VERDICT_UNKNOWN;

	FOR_EACH(const struct stack_stats, stack, process->stacks)
		has_any |= stack->trend.verdict != VERDICT_UNKNOWN;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		has_any |= mapping->trend.verdict != VERDICT_UNKNOWN;
	return has_any;
}

static void find_parts(struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	const struct look *look = process->look;

	answer->rss_bytes = process_rss_bytes(process);
	answer->trend = process_rss_trend(process);
	answer->in_use_bytes = look ? look->resident.heap_in_use_bytes : NOT_MEASURED;
	answer->free_bytes = look ? look->resident.heap_free_bytes : NOT_MEASURED;
	answer->returnable_bytes = look ? look->resident.returnable_bytes : NOT_MEASURED;
	answer->other_bytes = look ? bounded_rest(look->rss_bytes, bounded_sum(answer->in_use_bytes,
									       answer->free_bytes))
				   : NOT_MEASURED;
}

static void find_unexplained(struct answer *answer)
{
	int64_t rest = causes_leave_unexplained(answer->causes, answer->process);

	if (rest > memory_growth_rate(answer->process) / 2 &&
	    (answer->causes->len || !is_look_alone(answer->process)))
		answer->unexplained_bytes_per_hour = rest;
	if (!growth_is_kept_free(answer->process))
		answer->collected_heap = collected_heap_behind(answer->process, answer->labeler,
							       answer->unexplained_bytes_per_hour);
}

/* However small, a stack whose verdict waits on more than time was seen to rise. */
static bool has_weight(const struct process_snapshot *process, const struct stack_stats *stack)
{
	int64_t live = stack->usage.live_bytes;

	return live > 0 && (live >= WEIGHTY_BYTES || stack->doubt > DOUBT_TOO_EARLY ||
			    bounded_share(live, process->totals.live_bytes) >= WEIGHTY_SHARE);
}

/* Whether a line of a script titles the stack, and is among the causes named anyway. */
static bool is_under_named_line(const struct answer *answer, const struct stack_stats *stack)
{
	if (answer->unexplained_bytes_per_hour ||
	    labeler_script_node(answer->labeler, stack->node) == NO_NODE)
		return false;

	const struct label *title = label_of_stack(answer->labeler, stack->node);
	for (guint i = 0; i < MIN(answer->causes->len, MAX_CAUSES_NAMED); i++) {
		const struct cause *cause = cause_at(answer->causes, i);
		if (cause->label == title ||
		    label_of_stack(answer->labeler, cause_row(cause, 0)->node) == title)
			return true;
	}
	return false;
}

/* One line of a script has many stacks, and their verdicts do not all come at once. */
static bool has_undecided_part(const struct answer *answer, const struct cause *cause)
{
	int64_t decided = 0, undecided = 0;

	if (cause->kind != CAUSE_BLOCKS ||
	    labeler_script_node(answer->labeler, cause_row(cause, 0)->node) == NO_NODE)
		return false;
	FOR_EACH(const struct cause_row, row, cause->rows)
		decided = bounded_sum(decided,
				      process_stack(answer->process, row->index)->usage.live_bytes);
	FOR_EACH(const struct stack_stats, stack, answer->process->stacks) {
		if (stack->trend.verdict != VERDICT_UNKNOWN || stack->usage.live_bytes <= 0)
			continue;
		g_autoptr(GPtrArray) labels = labels_of_stack(answer->labeler, stack->node);
		if (g_ptr_array_find(labels, cause->label, NULL))
			undecided = bounded_sum(undecided, stack->usage.live_bytes);
	}
	return (double)undecided > NOTABLE_SHARE * (double)decided;
}

static void find_doubts(struct answer *answer)
{
	const struct process_snapshot *process = answer->process;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->doubt == DOUBT_UNCOLLECTED) {
			if (!answer->uncollected ||
			    stack->usage.live_bytes > answer->uncollected->usage.live_bytes)
				answer->uncollected = stack;
			continue;
		}
		if (stack->trend.verdict != VERDICT_UNKNOWN || !has_weight(process, stack) ||
		    is_under_named_line(answer, stack))
			continue;
		answer->doubtful_count++;
		if (!answer->doubtful ||
		    stack->usage.live_bytes > answer->doubtful->usage.live_bytes)
			answer->doubtful = stack;
	}
	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		answer->doubtful_count += mapping->trend.verdict == VERDICT_UNKNOWN &&
					  (mapping->resident_bytes == NOT_MEASURED
						   ? mapping->live_bytes
						   : mapping->resident_bytes) >= WEIGHTY_BYTES;
	answer->wait_ns = answer->doubtful ? answer->doubtful->wait_ns : NOT_MEASURED;
}

static bool look_shows_growth(const struct process_snapshot *process)
{
	if (!process->look)
		return false;
	FOR_EACH(const struct type_stats, type, process->look->types) {
		if (trend_growth(type->growth.trend) > 0)
			return true;
	}
	FOR_EACH(const struct holding, holding, process->look->holdings) {
		if (trend_growth(holding->growth.trend) > 0)
			return true;
	}
	return look_growth_bytes_per_hour(process) > 0;
}

/* Among the hundreds of stacks of a real program, some small one is nearly always in doubt. */
static bool has_only_slight_doubts(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	int64_t count = 0, bytes = 0;

	if (!process->look || process->look->growth.trend.verdict != VERDICT_STEADY ||
	    answer->trend.verdict != VERDICT_STEADY || process->duration_ns < LONG_WATCH_NS)
		return false;
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		/* The other doubts are of stacks that surely rise. */
		if ((stack->doubt == DOUBT_UNSETTLED || stack->doubt == DOUBT_FEW_SAMPLES) &&
		    has_weight(process, stack)) {
			count++;
			bytes = bounded_sum(bytes, stack->usage.live_bytes);
		}
	}
	return count == answer->doubtful_count &&
	       (double)bytes < SLIGHT_SHARE * (double)answer->in_use_bytes;
}

static enum answer_state state_of(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	bool has_level_look =
		process->look && process->look->growth.trend.verdict != VERDICT_UNKNOWN;

	if (answer->causes->len || memory_growth_rate(process) > 0)
		return ANSWER_GROWING;
	/* Its blocks also make the heap and their type grow. */
	if (answer->uncollected)
		return ANSWER_UNKNOWN;
	if (look_shows_growth(process) ||
	    (trend_growth(process->trend) > 0 && !was_given_back(process, &process->totals)))
		return ANSWER_GROWING;
	if (is_look_alone(process) || !process->stacks->len)
		return has_level_look ? ANSWER_LEVEL : ANSWER_UNKNOWN;
	if ((answer->doubtful_count && !has_only_slight_doubts(answer)) ||
	    process_lost_events(process) || !process_has_verdicts(process))
		return ANSWER_UNKNOWN;
	return ANSWER_LEVEL;
}

/* Whether the look found pointers to so much that few of the cause's blocks can be lost. */
static bool is_mostly_held(const struct process_snapshot *process, const struct cause *cause)
{
	const struct look *look = process->look;
	int64_t unheld = 0, own = 0;

	if (!look || look->depth != LOOK_HOLDERS || look->time_ns < process->duration_ns / 4 * 3)
		return false;
	FOR_EACH(const struct holding, holding, look->holdings)
		unheld = bounded_sum(unheld,
				     look_is_held(look, holding->holder) ? 0 : holding->bytes);
	FOR_EACH(const struct cause_row, row, cause->rows)
		own = bounded_sum(own, process_stack(process, row->index)->usage.live_bytes);
	return unheld < own / 10;
}

static enum next_step step_for_cause(const struct process_snapshot *process,
				     const struct cause *cause)
{
	if (cause->kind == CAUSE_MAPPINGS)
		return STEP_SEE_MAPPINGS;
	if (cause->kind == CAUSE_TOUCHES)
		return STEP_SEE_TOUCHES;
	if (cause->holder != NO_HOLDER || (!cause->is_freed && is_mostly_held(process, cause)))
		return STEP_SEE_HOLDER;
	return process->leaks || cause->is_freed ? STEP_NONE : STEP_SCAN;
}

static enum next_step step_for_doubt(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;

	switch (answer->doubtful ? answer->doubtful->doubt : DOUBT_NONE) {
	case DOUBT_FEW_SAMPLES:
	case DOUBT_SHARED_KIND:
		return process->coverage.sample_bytes > FINE_SAMPLE_BYTES ? STEP_SAMPLE_MORE
									  : STEP_WAIT;
	case DOUBT_NO_LOOKS:
		return STEP_ALLOW_LOOKS;
	case DOUBT_FREE_LIST:
		return process->look ? STEP_SEE_HOLDER : STEP_ALLOW_LOOKS;
	case DOUBT_STALE_POINTER:
		return process->leaks ? STEP_NONE : STEP_SCAN;
	default:
		/* A program that ran to its end cannot be watched for longer. */
		return process->end.reason == END_EXITED ? STEP_NONE : STEP_WAIT;
	}
}

bool answer_is_in_pools(const struct answer *answer)
{
	return answer->unexplained_bytes_per_hour &&
	       pools_bytes_per_hour(answer->process) > answer->unexplained_bytes_per_hour / 2;
}

static enum next_step step_of(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	bool has_doubt =
		(answer->doubtful_count && answer->state != ANSWER_LEVEL) || answer->uncollected;

	if ((is_look_alone(process) && !answer->causes->len) || process->is_difference)
		return STEP_NONE;
	if (answer->collected_heap)
		return STEP_ASK_RUNTIME;
	if (answer->causes->len &&
	    collected_heap_advice(process, answer->labeler, cause_at(answer->causes, 0)) &&
	    !answer->unexplained_bytes_per_hour)
		return STEP_ASK_RUNTIME;
	if (answer->causes->len && !answer->unexplained_bytes_per_hour)
		return step_for_cause(process, cause_at(answer->causes, 0));
	if (answer_is_in_pools(answer) && process->coverage.collection != COLLECTED_BY_GATE)
		return STEP_INJECT;
	/* The findings have the remedies. */
	if (growth_is_kept_free(process))
		return STEP_NONE;
	if (has_doubt || (process->stacks->len && !process_has_verdicts(process)))
		return step_for_doubt(answer);
	return answer->unexplained_bytes_per_hour ? STEP_INSPECT : STEP_NONE;
}

bool answer_settles(const struct answer *answer, const struct warning *warning)
{
	const struct process_snapshot *process = answer->process;

	/* Each figure is marked as an estimate anyway. */
	if (warning->kind == WARNING_ESTIMATES)
		return process->live_bytes_error != NOT_MEASURED &&
		       process->totals.live_bytes > 0 &&
		       bounded_share(process->live_bytes_error, process->totals.live_bytes) <
			       CLOSE_SHARE;
	/* This one lists what the growth may be. A heap that grows where pages are first touched is
	 * older blocks being filled. */
	return warning->kind == WARNING_UNSEEN_GROWTH && answer_leads_with(answer, CAUSE_TOUCHES) &&
	       look_growth_bytes_per_hour(process) > memory_growth_rate(process) / 2;
}

bool answer_leads_with(const struct answer *answer, enum cause_kind kind)
{
	return answer->causes->len && !answer->unexplained_bytes_per_hour &&
	       cause_at(answer->causes, 0)->kind == kind;
}

struct answer *answer_new(const struct process_snapshot *process, struct labeler *labeler)
{
	struct answer *answer = NEW(struct answer, .process = process, .labeler = labeler,
				    .causes = causes_find(process, labeler));

	find_parts(answer);
	find_unexplained(answer);
	find_doubts(answer);
	for (guint i = 0; i < MIN(answer->causes->len, MAX_CAUSES_NAMED); i++)
		g_array_index(answer->causes, struct cause, i).has_more =
			has_undecided_part(answer, cause_at(answer->causes, i));
	answer->state = state_of(answer);
	answer->step = step_of(answer);
	return answer;
}

void answer_free(struct answer *answer)
{
	if (!answer)
		return;
	g_array_unref(answer->causes);
	g_free(answer);
}
