#include "service/tracker.h"

#include "base/clock.h"

struct tracker {
	struct profiler_outputs outputs;

	GMutex lock; /* of the rest */
	GPtrArray *watches;
	GHashTable *by_pid; /* struct tracked */
	uint64_t interval_ns;
	uint64_t scan;
};

static void take_outcome(void *context, const struct watch *watch, struct identity identity,
			 enum outcome outcome, const char *why)
{
	struct tracker *tracker = context;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(identity.pid));

	if (tracked && tracked->has_profiler && tracked->active->watch == watch &&
	    tracked->stat.identity.start_ticks == identity.start_ticks)
		tracked_take_outcome(tracked, outcome, why, tracker->interval_ns);
}

struct tracker *tracker_new(struct snapshot_cache *cache, struct archive *archive)
{
	struct tracker *tracker = g_new0(struct tracker, 1);
	tracker->outputs = (struct profiler_outputs){ cache, archive, take_outcome, tracker };
	tracker->watches = g_ptr_array_new();
	tracker->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)tracked_free);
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
	for (guint i = 0; i < config->watches->len; i++) {
		struct active_watch *active = activate(tracker, retired, config->watches->pdata[i]);
		active->rank = i;
		PROFILER_SEND(active->profiler, PROFILER_SET_LIMITS,
			      .interval_ns = config->interval_ns,
			      .memory_bytes = config->max_memory_bytes / config->watches->len);
		g_ptr_array_add(tracker->watches, active);
	}
	g_hash_table_foreach(tracker->by_pid, reconsider, retired);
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

void tracker_scan(struct tracker *tracker)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	AUTO(closedir) DIR *proc = tracker->watches->len ? opendir("/proc") : NULL;
	if (!proc)
		return;

	uint64_t now = clock_now_ns();
	tracker->scan++;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		uint32_t pid = g_ascii_strtoull(entry->d_name, NULL, 10);
		struct tracked *tracked = pid ? recognise(tracker, pid, entry->d_ino) : NULL;
		if (!tracked)
			continue;
		tracked->scan = tracker->scan;
		tracked_advance(tracked, tracker->watches, now, tracker->interval_ns);
	}
	g_hash_table_foreach_remove(tracker->by_pid, is_gone, tracker);
}

static void clear_row(void *row)
{
	g_free(((struct tracked_row *)row)->why);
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
					   .why = g_strdup(tracked->why) };
		memcpy(row.comm, tracked->stat.comm, sizeof(row.comm));
		g_array_append_val(*rows, row);
	}
	g_array_sort(*rows, by_watch_and_pid);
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
