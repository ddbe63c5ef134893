#include "service/tracker.h"

#include "base/clock.h"

#define LOOK_SHARE 0.02 /* of one core, for all the looks of the service */
/* A look that decides on probes goes ahead of the pace, by this much at most. */
#define DECISION_SLACK_NS (600 * NS_PER_S)
/* A verdict after a late attach rests on repeated looks, so for a while they get several shares.
 * Those come out of a reserve, which fills at a fraction of one. */
#define HASTE_NS (300 * NS_PER_S)
#define EXTRA_SHARES 4
#define FULL_RESERVE_NS (900 * NS_PER_S)
#define TIME_PER_RESERVE 4
#define MEMORY_PER_KEPT_BYTE 16

struct tracker {
	struct profiler_outputs outputs;
	struct look_pace pace;
	struct inspector *inspector;

	GMutex lock; /* of the rest */
	GPtrArray *watches;
	GHashTable *by_pid; /* struct tracked */
	uint64_t interval_ns;
	uint64_t max_memory_bytes;
	uint64_t scan;
	uint64_t scanned_ns;
	uint64_t haste_ends_ns;
	uint64_t reserve_used_ns; /* in the time of the pace */
	struct looks_kept kept;
	struct inspector_job *job; /* that is under way, or NULL */
};

static struct tracked *find(const struct tracker *tracker, struct identity identity)
{
	struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(identity.pid));
	return tracked && tracked->stat.identity.start_ticks == identity.start_ticks ? tracked
										     : NULL;
}

static void take_outcome(void *context, const struct watch *watch, struct identity identity,
			 enum outcome outcome, const char *why)
{
	struct tracker *tracker = context;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	struct tracked *tracked = find(tracker, identity);

	if (outcome == OUTCOME_ATTACHED)
		tracker->haste_ends_ns = clock_now_ns() + HASTE_NS;
	if (tracked && tracked->has_profiler && tracked->active->watch == watch)
		tracked_take_outcome(tracked, outcome, why, tracker->interval_ns);
}

/* First those that wait for a decision, then those that have waited longest, then the largest. */
static bool goes_before(const struct tracked *a, const struct tracked *b)
{
	return (COMPARE(a->grew_ns ?: NEVER, b->grew_ns ?: NEVER)
			?: COMPARE(a->looks.due_ns, b->looks.due_ns)
			?: COMPARE(b->anon_bytes, a->anon_bytes)) < 0;
}

/* As in the engines, the longer it has waited, the further ahead of the pace it may go. */
static bool has_its_turn(const struct tracker *tracker, const struct tracked *tracked,
			 uint64_t now_ns)
{
	uint64_t since_ns = MAX(tracked->looks.due_ns, tracked->seen_first_ns);

	return tracked_is_due_for_look(tracked, now_ns) &&
	       look_pace_allows(&tracker->pace,
				LOOK_PACE_SLACK_NS + now_ns - MIN(since_ns, now_ns));
}

static bool choose_look(void *context, struct inspector_job *job)
{
	struct tracker *tracker = context;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	bool may_decide = look_pace_allows(&tracker->pace, DECISION_SLACK_NS);
	uint64_t now = clock_now_ns();
	const struct tracked *first = NULL;
	GHashTableIter each;

	g_hash_table_iter_init(&each, tracker->by_pid);
	for (struct tracked *tracked; g_hash_table_iter_next(&each, NULL, (void **)&tracked);) {
		if (tracked->grew_ns && !may_decide)
			tracked_probe_grown(tracked);
		if ((tracked->grew_ns || has_its_turn(tracker, tracked, now)) &&
		    (!first || goes_before(tracked, first)))
			first = tracked;
	}
	if (!first)
		return false;

	job->identity = first->stat.identity;
	job->watch = watch_ref(first->active->watch);
	job->decides = first->grew_ns;
	job->max_memory_bytes = tracker->max_memory_bytes;
	tracker->job = job;
	return true;
}

/* NULL if the look is no longer wanted. */
static struct tracked *subject_of(const struct tracker *tracker, const struct inspector_job *job)
{
	struct tracked *tracked = find(tracker, job->identity);

	return tracked && tracked_can_be_looked_at(tracked) && tracked->active->watch == job->watch
		       ? tracked
		       : NULL;
}

static void take_look(void *context, struct inspector_job *job)
{
	struct tracker *tracker = context;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	struct tracked *tracked = subject_of(tracker, job);

	tracker->job = NULL;
	if (tracked && !job->meter.is_cancelled)
		tracked_take_look(tracked, job, &tracker->kept, tracker->interval_ns);
}

static void review_look(const struct tracker *tracker, bool decision_waits)
{
	struct inspector_job *job = tracker->job;

	if (job && (!subject_of(tracker, job) || (decision_waits && !job->decides)))
		job->meter.is_cancelled = true;
}

struct tracker *tracker_new(struct snapshot_cache *cache, struct archive *archive)
{
	struct tracker *tracker = g_new0(struct tracker, 1);
	tracker->outputs =
		(struct profiler_outputs){ cache, archive, &tracker->pace, take_outcome, tracker };
	tracker->pace.share = LOOK_SHARE;
	tracker->watches = g_ptr_array_new();
	tracker->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)tracked_free);
	tracker->inspector = inspector_start(
		&tracker->pace, (struct inspector_calls){ choose_look, take_look, tracker });
	return tracker;
}

static struct active_watch *activate(struct tracker *tracker, GPtrArray *old, struct watch *watch)
{
	for (guint i = 0; i < old->len; i++) {
		if (watch_equal(((struct active_watch *)old->pdata[i])->watch, watch))
			return g_ptr_array_remove_index(old, i);
	}
	return NEW(struct active_watch, watch,
		   .profiler = profiler_start(watch, &tracker->outputs));
}

static void reconsider(void *pid G_GNUC_UNUSED, void *value, void *retired)
{
	struct tracked *tracked = value;
	tracked->match_ns = 0;
	if (tracked->state == TRACKED_REFUSED || g_ptr_array_find(retired, tracked->active, NULL))
		tracked_reset(tracked);
}

void tracker_configure(struct tracker *tracker, const struct config *config)
{
	g_mutex_lock(&tracker->lock);
	g_autoptr(GPtrArray) retired = tracker->watches;
	tracker->watches = g_ptr_array_new();
	tracker->interval_ns = config->interval_ns;
	tracker->max_memory_bytes = config->max_memory_bytes;
	tracker->kept.most_bytes = config->max_memory_bytes / MEMORY_PER_KEPT_BYTE;
	for (guint i = 0; i < config->watches->len; i++) {
		struct active_watch *active = activate(tracker, retired, config->watches->pdata[i]);
		active->rank = i;
		PROFILER_SEND(active->profiler, PROFILER_SET_LIMITS,
			      .interval_ns = config->interval_ns,
			      .memory_bytes = config->max_memory_bytes / config->watches->len);
		g_ptr_array_add(tracker->watches, active);
	}
	g_hash_table_foreach(tracker->by_pid, reconsider, retired);
	review_look(tracker, false);
	g_mutex_unlock(&tracker->lock);

	/* No scan runs meanwhile, so no process is in two engines at once. */
	FOR_EACH_POINTER(struct active_watch, active, retired)
		profiler_stop(active->profiler);
	FOR_EACH_POINTER(struct active_watch, active, retired) {
		profiler_free(active->profiler);
		g_free(active);
	}
}

void tracker_free(struct tracker *tracker)
{
	g_autoptr(GPtrArray) none = g_ptr_array_new();
	tracker_configure(tracker, &(struct config){ .watches = none });
	inspector_stop(tracker->inspector);
	g_hash_table_unref(tracker->by_pid);
	g_ptr_array_unref(tracker->watches);
	g_free(tracker);
}

static struct tracked *recognise(struct tracker *tracker, uint32_t pid, uint64_t inode)
{
	struct tracked *tracked = g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(pid));
	struct proc_stat stat;

	if (tracked && tracked->inode == inode)
		return tracked;
	if (!proc_stat_read(pid, &stat))
		return NULL;
	if (!tracked || tracked->stat.identity.start_ticks != stat.identity.start_ticks) {
		tracked = tracked_new(&stat);
		g_hash_table_insert(tracker->by_pid, GUINT_TO_POINTER(pid), tracked);
	}
	tracked->inode = inode;
	return tracked;
}

static gboolean is_gone(void *pid G_GNUC_UNUSED, void *tracked, void *tracker)
{
	return ((struct tracked *)tracked)->scan != ((struct tracker *)tracker)->scan;
}

static void hasten_looks(struct tracker *tracker, uint64_t now_ns)
{
	uint64_t passed_ns = now_ns - (tracker->scanned_ns ?: now_ns);

	tracker->scanned_ns = now_ns;
	tracker->reserve_used_ns -= MIN(tracker->reserve_used_ns, passed_ns / TIME_PER_RESERVE);
	if (now_ns < tracker->haste_ends_ns)
		tracker->reserve_used_ns += look_pace_forgive(
			&tracker->pace,
			MIN(EXTRA_SHARES * passed_ns, FULL_RESERVE_NS - tracker->reserve_used_ns));
}

void tracker_scan(struct tracker *tracker)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	AUTO(closedir) DIR *proc = tracker->watches->len ? opendir("/proc") : NULL;
	if (!proc)
		return;

	uint64_t now = clock_now_ns();
	bool decision_waits = false, look_is_due = false;
	tracker->scan++;
	hasten_looks(tracker, now);
	for (const struct dirent *entry; (entry = readdir(proc));) {
		uint32_t pid = g_ascii_strtoull(entry->d_name, NULL, 10);
		struct tracked *tracked = pid ? recognise(tracker, pid, entry->d_ino) : NULL;
		if (!tracked)
			continue;
		tracked->scan = tracker->scan;
		tracked_advance(tracked, tracker->watches, now, tracker->interval_ns);
		decision_waits |= tracked->grew_ns != 0;
		look_is_due |= tracked_is_due_for_look(tracked, now);
	}
	g_hash_table_foreach_remove(tracker->by_pid, is_gone, tracker);
	review_look(tracker, decision_waits);
	if (decision_waits || look_is_due)
		inspector_wake(tracker->inspector);
}

static void clear_row(void *data)
{
	struct tracked_row *row = data;

	g_free(row->why);
	g_free(row->note);
	process_snapshot_unref(row->looked);
}

static char *note_of(const struct tracked *tracked)
{
	if (tracked->excuse || !tracked->looks.failure)
		return g_strdup(tracked->excuse);
	return g_strconcat("could not be looked at: ", tracked->looks.failure, NULL);
}

static int by_watch_and_pid(const void *left, const void *right)
{
	const struct tracked_row *a = left, *b = right;
	return COMPARE(a->rank, b->rank) ?: COMPARE(a->pid, b->pid);
}

void tracker_list(struct tracker *tracker, GPtrArray **watches, GArray **rows)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	GHashTableIter each;

	*watches = g_ptr_array_new_with_free_func(g_free);
	FOR_EACH_POINTER(const struct active_watch, active, tracker->watches)
		g_ptr_array_add(*watches, g_strdup(active->watch->name));

	*rows = ARRAY_OF(struct tracked_row);
	g_array_set_clear_func(*rows, clear_row);
	g_hash_table_iter_init(&each, tracker->by_pid);
	for (struct tracked *tracked; g_hash_table_iter_next(&each, NULL, (void **)&tracked);) {
		if (!tracked->active)
			continue;
		struct tracked_row row = { .watch = (*watches)->pdata[tracked->active->rank],
					   .rank = tracked->active->rank,
					   .pid = tracked->stat.identity.pid,
					   .state = tracked->state,
					   .anon_bytes = tracked->anon_bytes,
					   .why = g_strdup(tracked->why),
					   .note = note_of(tracked) };
		if (tracked->looks.latest)
			row.looked = process_snapshot_ref(tracked->looks.latest);
		memcpy(row.comm, tracked->stat.comm, sizeof(row.comm));
		g_array_append_val(*rows, row);
	}
	g_array_sort(*rows, by_watch_and_pid);
}

GPtrArray *tracker_explain_pids(struct tracker *tracker)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	GPtrArray *sentences = g_ptr_array_new_with_free_func(g_free);

	FOR_EACH_POINTER(const struct active_watch, active, tracker->watches)
		watch_explain_pids(active->watch, sentences);
	return sentences;
}

bool tracker_has_watch(struct tracker *tracker, const char *name)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	FOR_EACH_POINTER(const struct active_watch, active, tracker->watches) {
		if (g_ascii_strcasecmp(active->watch->name, name) == 0)
			return true;
	}
	return false;
}

/* With the lock held. */
static bool concerns(struct tracker *tracker, const struct active_watch *active,
		     const struct query *query)
{
	const struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(query->pid));
	return (!query->watch || g_ascii_strcasecmp(query->watch, active->watch->name) == 0) &&
	       (!tracked || !tracked->active || tracked->active == active);
}

struct process_snapshot *tracker_find_look(struct tracker *tracker, const struct query *query,
					   bool *follows_profile)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	const struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(query->pid));

	if (!tracked || !tracked->looks.latest || !concerns(tracker, tracked->active, query))
		return NULL;
	*follows_profile = tracked->looks.follows_profile;
	return process_snapshot_ref(tracked->looks.latest);
}

void tracker_scan_leaks(struct tracker *tracker, const struct query *query)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	FOR_EACH_POINTER(const struct active_watch, active, tracker->watches) {
		if (concerns(tracker, active, query))
			PROFILER_SEND(active->profiler, PROFILER_SCAN_LEAKS,
				      .identity.pid = query->pid);
	}
}

bool tracker_refresh(struct tracker *tracker, const struct query *query, uint64_t patience_ns)
{
	g_autoptr(GAsyncQueue) served = g_async_queue_new();
	unsigned asked = 0;

	g_mutex_lock(&tracker->lock);
	FOR_EACH_POINTER(const struct active_watch, active, tracker->watches) {
		if (concerns(tracker, active, query)) {
			PROFILER_SEND(active->profiler, PROFILER_REFRESH,
				      .served = g_async_queue_ref(served));
			asked++;
		}
	}
	g_mutex_unlock(&tracker->lock);

	uint64_t until_ns = clock_now_ns() + patience_ns;
	while (asked && g_async_queue_timeout_pop(served, clock_ns_until(until_ns) / 1000))
		asked--;
	return asked == 0;
}
