#include "service/tracked.h"

#include <syslog.h>

#include "base/clock.h"
#include "base/units.h"
#include "proc/files.h"
#include "service/journal.h"

/* A process that is caught in the middle of an exec may be refused, so it is tried again. */
#define ATTEMPTS 3
#define RETRY_AFTER_NS NS_PER_S

/* The load that broke the budget may pass. The wait doubles each time that it has not. */
#define INTERVALS_AFTER_BUDGET 30
#define MOST_DOUBLINGS 4

#define READINGS_PER_WINDOW 8
#define LOOKS_PER_WINDOW 12

/* A leak may not leave time for a slow look. */
#define DECISION_PATIENCE_NS (30 * NS_PER_S)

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

static void forget_looks(struct tracked *tracked)
{
	unprobed_looks_clear(&tracked->looks);
	if (tracked->is_inspected)
		tracked->active->inspected--;
	tracked->is_inspected = false;
}

static void enter(struct tracked *tracked, enum tracked_state state, uint64_t due_ns)
{
	if (tracked->has_profiler && state != TRACKED_PROFILED) {
		tracked->has_profiler = false;
		tracked->active->busy--;
	}
	if (state >= LISTED_STATES || state == TRACKED_PROFILED)
		forget_looks(tracked);
	g_free(MOVE(tracked->rise));
	g_free(MOVE(tracked->excuse));
	tracked->grew_ns = 0;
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

	struct watch_candidate candidate = { .identity = now.identity, .comm = now.comm };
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

static void notice_program(struct tracked *tracked, uint64_t program)
{
	if (!tracked->looks.program || tracked->looks.program == program)
		return;
	unprobed_looks_clear(&tracked->looks);
	g_free(MOVE(tracked->excuse));
	if (tracked->rise)
		*tracked->rise = (struct rise){ .anon = tracked->rise->anon };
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
	if (tracked->looks.latest)
		notice_program(tracked, proc_program_mark(tracked->stat.identity.pid));
	if (has_had_probes(tracked) && (!first || first->rank >= tracked->active->rank))
		return;
	if (tracked->has_profiler)
		PROFILER_SEND(tracked->active->profiler, PROFILER_DETACH,
			      .identity = tracked->stat.identity);
	else if (first != tracked->active || (renamed && tracked->state == TRACKED_REFUSED))
		assign(tracked, first);
}

static char *describe_rise(const struct tracked *tracked)
{
	return g_strdup_printf("has grown by %s within %s, to %s",
			       units_size((int64_t)tracked->rise->bytes).text,
			       units_time(tracked->active->watch->when_growing.window_ns).text,
			       units_size((int64_t)tracked->rise->anon_bytes).text);
}

void tracked_probe_grown(struct tracked *tracked)
{
	g_autofree char *rise = describe_rise(tracked);

	SAY(tracked, LOG_NOTICE, "grew", "%s", rise);
	enter(tracked, TRACKED_WAITING, 0);
}

static void follow(struct tracked *tracked, uint64_t now_ns, uint64_t interval_ns)
{
	const struct watch *watch = tracked->active->watch;
	struct growth_rule rule = watch->when_growing;
	uint64_t bytes, shared_bytes;

	if (tracked->grew_ns) {
		tracked_probe_grown(tracked);
		return;
	}
	if (now_ns >= tracked->excuse_ends_ns)
		g_free(MOVE(tracked->excuse));
	tracked->due_ns = now_ns + MIN(rule.window_ns / READINGS_PER_WINDOW, interval_ns);
	if (!proc_stat_memory(tracked->stat.identity.pid, &bytes, &shared_bytes))
		return;
	if (!tracked->rise)
		tracked->rise = g_new0(struct rise, 1);
	tracked->anon_bytes = (int64_t)bytes;

	rise_add_reading(tracked->rise, rule.window_ns, now_ns, bytes + shared_bytes);
	if (tracked->rise->bytes < rule.bytes)
		return;
	tracked->grew_ns = now_ns;
	tracked->due_ns = now_ns + DECISION_PATIENCE_NS;
	if (!watch->inspects)
		tracked_probe_grown(tracked);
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

	/* Its profile has ended. */
	if (tracked->state == TRACKED_PROFILED) {
		tracked->looks.follows_profile = true;
		tracked->looks.start_ns = clock_now_ns();
		tracked->looks.program = proc_program_mark(tracked->stat.identity.pid);
	}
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

bool tracked_can_be_looked_at(const struct tracked *tracked)
{
	return tracked->active && tracked->active->watch->inspects && !tracked->has_profiler;
}

bool tracked_is_due_for_look(const struct tracked *tracked, uint64_t now_ns)
{
	return tracked_can_be_looked_at(tracked) && now_ns >= tracked->looks.due_ns &&
	       (tracked->is_inspected ||
		tracked->active->inspected < tracked->active->watch->max_processes);
}

static void excuse(struct tracked *tracked, const struct look *look, uint64_t used_rise_bytes)
{
	uint64_t now_ns = clock_now_ns(),
		 window_ns = tracked->active->watch->when_growing.window_ns;
	g_autofree char *rise = describe_rise(tracked);

	g_free(tracked->excuse);
	tracked->excuse_ends_ns = now_ns + window_ns;
	tracked->excuse = g_strdup_printf(
		"%s, but is not probed: %s of that is free memory that its allocator keeps, and a "
		"trim or purge would return %s",
		rise, units_size((int64_t)(tracked->rise->bytes - used_rise_bytes)).text,
		units_size(MAX(look->resident.returnable_bytes, 0)).text);
	if (!tracked->excused_ns || now_ns - tracked->excused_ns >= window_ns) {
		SAY(tracked, LOG_NOTICE, "kept_free", "%s", tracked->excuse);
		tracked->excused_ns = now_ns;
	}
	tracked->grew_ns = tracked->due_ns = tracked->looks.due_ns = 0;
}

/* Returns the rise of the memory in use. An allocator that was not read has no free memory. */
static uint64_t add_to_rise(struct tracked *tracked, const struct inspector_job *job)
{
	return rise_add_look(tracked->rise, tracked->active->watch->when_growing.window_ns,
			     clock_now_ns(),
			     job->who->memory.anon_bytes + job->who->memory.shared_bytes,
			     MAX(job->look->resident.heap_free_bytes, 0));
}

static void decide(struct tracked *tracked, const struct inspector_job *job)
{
	uint64_t grown_bytes = tracked->rise->bytes;
	uint64_t used_rise_bytes = job->look ? add_to_rise(tracked, job) : UINT64_MAX;

	/* The window has moved on during the look, perhaps past the low that the rise was from. */
	if (tracked->rise->bytes < grown_bytes) {
		used_rise_bytes += grown_bytes - tracked->rise->bytes;
		tracked->rise->bytes = grown_bytes;
	}
	if (job->look && rise_excuse(tracked->rise, used_rise_bytes,
				     tracked->active->watch->when_growing.bytes)) {
		excuse(tracked, job->look, used_rise_bytes);
	} else {
		tracked_probe_grown(tracked);
		hand_over(tracked);
	}
}

/* A followed process waits for its watch's own rule of growth. For any other, looks are the only
 * source of a verdict, so they come often at first, and the journal hears of growth. */
static void follow_up_look(struct tracked *tracked, uint64_t interval_ns)
{
	struct unprobed_looks *looks = &tracked->looks;
	uint64_t intervals = INTERVALS_PER_LOOK;

	if (looks->latest && tracked->state != TRACKED_FOLLOWED) {
		intervals = CLAMP(looks->latest->trend_window_ns / interval_ns / LOOKS_PER_WINDOW,
				  1, INTERVALS_PER_LOOK);
		looks->alarms = looks->alarms ?: growth_alarms_new();
		growth_alarms_advance(looks->alarms, tracked->active->watch->name, looks->latest,
				      intervals);
	}
	looks->due_ns = clock_now_ns() + intervals * interval_ns;
}

void tracked_take_look(struct tracked *tracked, struct inspector_job *job, struct looks_kept *kept,
		       uint64_t interval_ns)
{
	if (job->look)
		notice_program(tracked, job->program);
	if (job->decides) {
		if (tracked->grew_ns)
			decide(tracked, job);
		return;
	}

	if (tracked->rise && job->look && !tracked->grew_ns)
		add_to_rise(tracked, job);
	tracked->active->inspected += !tracked->is_inspected;
	tracked->is_inspected = true;
	unprobed_looks_add(&tracked->looks, job, kept);
	follow_up_look(tracked, interval_ns);
}
