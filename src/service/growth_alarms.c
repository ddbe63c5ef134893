#include "service/growth_alarms.h"

#include <syslog.h>

#include "report/text/amounts.h"
#include "service/alarm.h"
#include "service/journal.h"
#include "service/plain_answer.h"

#define MAX_CAUSES_KEPT 20
#define MINOR_SHARE_OF_FIRST 0.1 /* a slower cause is left to the first one's entry */

/* Which stacks are grouped may change, so a cause is known again by any stack that it has had. */
struct cause_alarm {
	struct alarm alarm;
	enum cause_kind kind;
	GHashTable *nodes;
	char *place; /* as announced, or NULL */
};

struct growth_alarms {
	GPtrArray *of_causes;
	struct alarm of_memory; /* for growth that no cause explains */
};

/* One snapshot's. */
struct alarm_round {
	struct subject subject;
	const struct plain_answer *plain;
	unsigned intervals;
};

static void free_cause_alarm(void *data)
{
	struct cause_alarm *known = data;

	g_hash_table_unref(known->nodes);
	g_free(known->place);
	g_free(known);
}

struct growth_alarms *growth_alarms_new(void)
{
	return NEW(struct growth_alarms,
		   .of_causes = g_ptr_array_new_with_free_func(free_cause_alarm));
}

void growth_alarms_free(struct growth_alarms *alarms)
{
	if (alarms)
		g_ptr_array_unref(alarms->of_causes);
	g_free(alarms);
}

static bool has_node(const struct cause_alarm *known, uint32_t node)
{
	return g_hash_table_contains(known->nodes, GUINT_TO_POINTER(node));
}

static bool is_of(const struct cause_alarm *known, const struct cause *cause)
{
	FOR_EACH(const struct cause_row, row, cause->rows) {
		if (known->kind == cause->kind && has_node(known, row->node))
			return true;
	}
	return false;
}

static bool is_idle(const struct cause_alarm *known)
{
	return !known->alarm.is_raised && !known->alarm.progress;
}

/* NULL if there is no room for another. */
static struct cause_alarm *find_or_add(GPtrArray *all, const struct cause *cause)
{
	FOR_EACH_POINTER(struct cause_alarm, known, all) {
		if (is_of(known, cause))
			return known;
	}
	for (guint i = 0; i < all->len && all->len == MAX_CAUSES_KEPT; i++) {
		if (is_idle(all->pdata[i]))
			g_ptr_array_remove_index(all, i);
	}
	if (all->len == MAX_CAUSES_KEPT)
		return NULL;
	g_ptr_array_add(all, NEW(struct cause_alarm, .kind = cause->kind,
				 .nodes = g_hash_table_new(NULL, NULL)));
	return all->pdata[all->len - 1];
}

static void take_causes(GPtrArray *all, const GArray *causes)
{
	for (guint i = 0; i < MIN(causes->len, MAX_CAUSES_NAMED); i++) {
		const struct cause *cause = cause_at(causes, i);
		if ((double)cause->bytes_per_hour <
		    MINOR_SHARE_OF_FIRST * (double)cause_at(causes, 0)->bytes_per_hour)
			break;

		struct cause_alarm *known = find_or_add(all, cause);
		for (guint row = 0; known && row < cause->rows->len; row++)
			g_hash_table_add(known->nodes,
					 GUINT_TO_POINTER(cause_row(cause, row)->node));
	}
}

static const struct cause *cause_of(const struct cause_alarm *known, const struct answer *answer)
{
	FOR_EACH(const struct cause, cause, answer->causes) {
		if (is_of(known, cause))
			return cause;
	}
	return NULL;
}

/* For one that is no cause now. */
static enum evidence evidence_on(const struct cause_alarm *known, const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;

	if (known->kind != CAUSE_BLOCKS)
		return answer->state == ANSWER_LEVEL ? EVIDENCE_AGAINST : EVIDENCE_NONE;
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->trend.verdict == VERDICT_UNKNOWN && stack->usage.live_bytes &&
		    has_node(known, stack->node))
			return EVIDENCE_NONE;
	}
	return EVIDENCE_AGAINST;
}

/* `place` is NULL for the memory as a whole. */
static void announce(const struct alarm_round *round, int64_t bytes_per_hour, const char *place)
{
	g_autofree char *text = g_strconcat("is growing", bytes_per_hour ? " by " : "",
					    bytes_per_hour ? amount_rate(bytes_per_hour).text : "",
					    place ? ", " : NULL, place, NULL);

	journal_explain(LOG_WARNING, "growing", &round->subject, text, round->plain->sentences);
}

static void withdraw(const struct alarm_round *round, enum evidence evidence, const char *place)
{
	g_autofree char *text =
		g_strconcat(evidence == EVIDENCE_AGAINST ? "is no longer growing"
							 : "is no longer known to grow",
			    place ? " by what is " : NULL, place, NULL);

	journal_explain(LOG_WARNING, "growth_ended", &round->subject, text,
			round->plain->sentences);
}

static void advance_cause(struct cause_alarm *known, const struct alarm_round *round)
{
	const struct cause *cause = cause_of(known, round->plain->answer);
	enum evidence evidence = cause ? EVIDENCE_FOR : evidence_on(known, round->plain->answer);

	if (!alarm_advance(&known->alarm, evidence, round->intervals))
		return;
	if (cause) {
		g_free(known->place);
		known->place = plain_answer_place(round->plain, cause);
		announce(round, cause->bytes_per_hour, known->place);
	} else {
		withdraw(round, evidence, known->place);
	}
}

/* Its evidence is weak, as a cause may yet be found. Once raised, it is true whatever the cause. */
static void advance_memory(struct alarm *alarm, const struct alarm_round *round)
{
	const struct answer *answer = round->plain->answer;
	bool is_explained = answer->causes->len && !answer->unexplained_bytes_per_hour;
	enum evidence evidence = answer->state == ANSWER_LEVEL ? EVIDENCE_AGAINST : EVIDENCE_NONE;

	if (answer->state == ANSWER_GROWING && (alarm->is_raised || !is_explained))
		evidence = EVIDENCE_WEAKLY_FOR;
	if (!alarm_advance(alarm, evidence, round->intervals))
		return;
	if (alarm->is_raised)
		announce(round, plain_answer_bytes_per_hour(round->plain), NULL);
	else
		withdraw(round, evidence, NULL);
}

void growth_alarms_advance(struct growth_alarms *alarms, const char *watch,
			   const struct process_snapshot *process, unsigned intervals)
{
	AUTO(plain_answer_free) struct plain_answer *plain = plain_answer_new(process);
	const struct alarm_round round = { { watch, process->pid, process->comm },
					   plain,
					   intervals };

	take_causes(alarms->of_causes, plain->answer->causes);
	FOR_EACH_POINTER(struct cause_alarm, known, alarms->of_causes)
		advance_cause(known, &round);
	advance_memory(&alarms->of_memory, &round);
}
