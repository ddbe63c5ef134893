#include "service/tracked.h"

#include <syslog.h>

#include "base/clock.h"
#include "base/units.h"
#include "service/journal.h"

/* A process that is caught in the middle of an exec has no allocator yet, so it is tried again. */
#define ATTEMPTS 3
#define RETRY_AFTER_NS NS_PER_S

/* The load that broke the budget may pass. The wait doubles each time that it has not. */
#define INTERVALS_AFTER_BUDGET 30
#define MOST_DOUBLINGS 4

#define READINGS_PER_WINDOW 8

const char *tracked_state_name(enum tracked_state state)
{
	static const char *const names[LISTED_STATES] = {
		[TRACKED_FOLLOWED] = "followed",       [TRACKED_WAITING] = "waiting",
		[TRACKED_PROFILED] = "profiled",       [TRACKED_FINISHED] = "finished",
		[TRACKED_OVER_BUDGET] = "over_budget", [TRACKED_REFUSED] = "refused",
	};
	return names[state];
}

#define SAY(tracked, priority, event, ...)                                                         \
	journal_say(priority, event,                                                               \
		    &(struct subject){ (tracked)->active->watch->name,                             \
				       (tracked)->stat.identity.pid, (tracked)->stat.comm },       \
		    __VA_ARGS__)

struct tracked *tracked_new(const struct proc_stat *stat)
{
	struct tracked *tracked = NEW(struct tracked, .stat = *stat);
	tracked_reset(tracked);
	return tracked;
}

static void enter(struct tracked *tracked, enum tracked_state state, uint64_t due_ns)
{
	if (tracked->has_profiler && state != TRACKED_PROFILED) {
		tracked->has_profiler = false;
		tracked->active->busy--;
	}
	g_free(MOVE(tracked->growth));
	g_free(MOVE(tracked->why));
	tracked->anon_bytes = NOT_MEASURED;
	tracked->state = state;
	tracked->due_ns = due_ns;
	if (state >= LISTED_STATES)
		tracked->active = NULL;
}

void tracked_free(struct tracked *tracked)
{
	enter(tracked, TRACKED_IGNORED, NEVER);
	g_free(tracked);
}

void tracked_reset(struct tracked *tracked)
{
	bool ignored = tracked->stat.off_limits;
	enter(tracked, ignored ? TRACKED_IGNORED : TRACKED_UNMATCHED, NEVER);
	tracked->match_ns = 0;
	tracked->seen_first_ns = clock_now_ns();
	tracked->refusals = 0;
}

/* Reads its name again, and finds the first watch that matches it now. */
static struct active_watch *match(struct tracked *tracked, const GPtrArray *watches)
{
	struct proc_stat now;
	if (!proc_stat_read(tracked->stat.identity.pid, &now))
		return NULL;
	memcpy(tracked->stat.comm, now.comm, sizeof(now.comm));

	struct watch_candidate candidate = { .pid = now.identity.pid, .comm = now.comm };
	struct active_watch *found = NULL;
	for (guint i = 0; i < watches->len && !found; i++) {
		struct active_watch *active = watches->pdata[i];
		found = watch_matches(active->watch, &candidate) ? active : NULL;
	}
	watch_candidate_clear(&candidate);
	return found;
}

static void assign(struct tracked *tracked, struct active_watch *active)
{
	enter(tracked, TRACKED_UNMATCHED, NEVER);
	tracked->refusals = 0;
	tracked->active = active;
	if (active)
		enter(tracked,
		      active->watch->when_growing.bytes ? TRACKED_FOLLOWED : TRACKED_WAITING, 0);
}

/* Such a process keeps its watch when it is renamed, unless an earlier watch now matches it. */
static bool has_had_probes(const struct tracked *tracked)
{
	return tracked->has_profiler || tracked->state == TRACKED_FINISHED ||
	       tracked->state == TRACKED_OVER_BUDGET;
}

/* A process mostly calls exec or changes its cgroup while it is young. */
static void rematch(struct tracked *tracked, const GPtrArray *watches, uint64_t now_ns,
		    uint64_t interval_ns)
{
	uint64_t age_ns = now_ns - MIN(now_ns, tracked->seen_first_ns);
	struct proc_stat before = tracked->stat;
	struct active_watch *first = match(tracked, watches);
	bool renamed = strcmp(before.comm, tracked->stat.comm) != 0;

	tracked->match_ns = now_ns + MIN(age_ns, interval_ns);
	if (has_had_probes(tracked) && (!first || first->rank >= tracked->active->rank))
		return;
	if (tracked->has_profiler)
		PROFILER_SEND(tracked->active->profiler, PROFILER_DETACH,
			      .identity = tracked->stat.identity);
	else if (first != tracked->active || (renamed && tracked->state == TRACKED_REFUSED))
		assign(tracked, first);
}

static void follow(struct tracked *tracked, uint64_t now_ns, uint64_t interval_ns)
{
	struct growth_rule rule = tracked->active->watch->when_growing;
	uint64_t bytes;

	tracked->due_ns = now_ns + MIN(rule.window_ns / READINGS_PER_WINDOW, interval_ns);
	if (!proc_stat_anonymous_bytes(tracked->stat.identity.pid, &bytes))
		return;
	if (!tracked->growth)
		tracked->growth = g_new0(struct growth, 1);
	tracked->anon_bytes = (int64_t)bytes;

	uint64_t rise = growth_add(tracked->growth, rule.window_ns, now_ns, bytes);
	if (rise < rule.bytes)
		return;
	SAY(tracked, LOG_NOTICE, "grew", "has grown by %s within %s, to %s",
	    units_size((int64_t)rise).text, units_time(rule.window_ns).text,
	    units_size((int64_t)bytes).text);
	enter(tracked, TRACKED_WAITING, 0);
}

static void hand_over(struct tracked *tracked)
{
	struct active_watch *active = tracked->active;
	if (active->busy >= active->watch->max_processes)
		return;
	/* It may have waited long, and become another program. */
	if (!match(tracked, &(GPtrArray){ (void **)&active, 1 })) {
		tracked_reset(tracked);
		return;
	}
	active->busy++;
	tracked->has_profiler = true;
	tracked->due_ns = NEVER;
	PROFILER_SEND(active->profiler, PROFILER_ATTACH, .identity = tracked->stat.identity);
}

void tracked_advance(struct tracked *tracked, const GPtrArray *watches, uint64_t now_ns,
		     uint64_t interval_ns)
{
	if (tracked->state != TRACKED_IGNORED && now_ns >= tracked->match_ns)
		rematch(tracked, watches, now_ns, interval_ns);
	if (now_ns < tracked->due_ns)
		return;
	if (tracked->state == TRACKED_OVER_BUDGET)
		assign(tracked, match(tracked, watches));
	if (tracked->state == TRACKED_FOLLOWED)
		follow(tracked, now_ns, interval_ns);
	if (tracked->state == TRACKED_WAITING)
		hand_over(tracked);
}

static void take_refusal(struct tracked *tracked, const char *why)
{
	if (++tracked->refusals < ATTEMPTS) {
		enter(tracked, TRACKED_WAITING,
		      clock_now_ns() + tracked->refusals * RETRY_AFTER_NS);
		return;
	}
	SAY(tracked, LOG_WARNING, "refused", "cannot be profiled: %s", why);
	enter(tracked, TRACKED_REFUSED, NEVER);
	tracked->why = g_strdup(why);
}

void tracked_take_outcome(struct tracked *tracked, enum outcome outcome, const char *why,
			  uint64_t interval_ns)
{
	const struct watch *watch = tracked->active->watch;

	switch (outcome) {
	case OUTCOME_ATTACHED:
		SAY(tracked, LOG_INFO, "attached", "is being profiled: %s", mode_name(watch->mode));
		tracked->refusals = 0;
		enter(tracked, TRACKED_PROFILED, NEVER);
		break;
	case OUTCOME_REFUSED:
		take_refusal(tracked, why);
		break;
	case OUTCOME_NO_MEMORY:
		enter(tracked, TRACKED_WAITING, clock_now_ns() + interval_ns);
		break;
	case OUTCOME_DETACHED:
		tracked->match_ns = 0;
		if (watch->when_growing.bytes)
			enter(tracked, TRACKED_FOLLOWED, 0);
		else
			enter(tracked, TRACKED_FINISHED, NEVER);
		break;
	case OUTCOME_OVER_BUDGET:
		enter(tracked, TRACKED_OVER_BUDGET,
		      clock_now_ns() + (INTERVALS_AFTER_BUDGET * interval_ns
					<< MIN(tracked->times_over_budget, MOST_DOUBLINGS)));
		tracked->times_over_budget++;
		break;
	case OUTCOME_GONE:
		enter(tracked, TRACKED_IGNORED, NEVER);
		break;
	}
}
