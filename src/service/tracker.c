#include "service/tracker.h"

#include <dirent.h>

#include "base/clock.h"
#include "service/tracked.h"

struct tracker {
	struct profiler_outlets outlets;

	GMutex lock; /* of the rest */
	GPtrArray *duties;
	GHashTable *by_pid; /* struct tracked */
	uint64_t interval_ns;
	uint64_t scan;
};

DEFINE_AUTO(DIR, closedir)

const char *standing_name(enum standing standing)
{
	static const char *const names[LISTED_STANDINGS] = {
		[STANDING_FOLLOWED] = "followed",	[STANDING_WAITING] = "waiting",
		[STANDING_PROFILED] = "profiled",	[STANDING_FINISHED] = "finished",
		[STANDING_OVER_BUDGET] = "over_budget", [STANDING_REFUSED] = "refused",
	};
	return names[standing];
}

static void take_outcome(void *context, const struct watch *watch, struct identity identity,
			 enum outcome outcome, const char *why)
{
	struct tracker *tracker = context;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(identity.pid));

	if (tracked && tracked->given && tracked->duty->watch == watch &&
	    tracked->sighting.identity.start_ticks == identity.start_ticks)
		tracked_take_outcome(tracked, outcome, why, tracker->interval_ns);
}

struct tracker *tracker_new(struct board *board, struct archive *archive)
{
	struct tracker *tracker = g_new0(struct tracker, 1);
	tracker->outlets = (struct profiler_outlets){ board, archive, take_outcome, tracker };
	tracker->duties = g_ptr_array_new();
	tracker->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)tracked_free);
	return tracker;
}

static struct duty *duty_for(struct tracker *tracker, GPtrArray *old, struct watch *watch)
{
	for (guint i = 0; i < old->len; i++) {
		if (watch_equal(((struct duty *)old->pdata[i])->watch, watch))
			return g_ptr_array_remove_index(old, i);
	}
	struct duty *duty = g_new(struct duty, 1);
	*duty = (struct duty){ watch, .profiler = profiler_start(watch, &tracker->outlets) };
	return duty;
}

static void reconsider(void *pid G_GNUC_UNUSED, void *value, void *retired)
{
	struct tracked *tracked = value;
	tracked->look_ns = 0;
	if (tracked->standing == STANDING_REFUSED || g_ptr_array_find(retired, tracked->duty, NULL))
		tracked_reset(tracked);
}

void tracker_configure(struct tracker *tracker, const struct config *config)
{
	g_mutex_lock(&tracker->lock);
	g_autoptr(GPtrArray) retired = tracker->duties;
	tracker->duties = g_ptr_array_new();
	tracker->interval_ns = config->interval_ns;
	for (guint i = 0; i < config->watches->len; i++) {
		struct duty *duty = duty_for(tracker, retired, config->watches->pdata[i]);
		duty->rank = i;
		profiler_set_limits(duty->profiler, config->interval_ns,
				    config->max_memory_bytes / config->watches->len);
		g_ptr_array_add(tracker->duties, duty);
	}
	g_hash_table_foreach(tracker->by_pid, reconsider, retired);
	g_mutex_unlock(&tracker->lock);

	/* No scan runs meanwhile, so no process is in two engines at once. */
	for (guint i = 0; i < retired->len; i++)
		profiler_stop(((struct duty *)retired->pdata[i])->profiler);
	for (guint i = 0; i < retired->len; i++) {
		g_autofree struct duty *duty = retired->pdata[i];
		profiler_free(duty->profiler);
	}
}

void tracker_free(struct tracker *tracker)
{
	g_autoptr(GPtrArray) none = g_ptr_array_new();
	tracker_configure(tracker, &(struct config){ .watches = none });
	g_hash_table_unref(tracker->by_pid);
	g_ptr_array_unref(tracker->duties);
	g_free(tracker);
}

static struct tracked *recognise(struct tracker *tracker, uint32_t pid, uint64_t inode)
{
	struct tracked *tracked = g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(pid));
	struct proc_stat sighting;

	if (tracked && tracked->inode == inode)
		return tracked;
	if (!proc_stat_read(pid, &sighting))
		return NULL;
	if (!tracked || tracked->sighting.identity.start_ticks != sighting.identity.start_ticks) {
		tracked = tracked_new(&sighting);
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
	AUTO(closedir) DIR *proc = tracker->duties->len ? opendir("/proc") : NULL;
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
		tracked_advance(tracked, tracker->duties, now, tracker->interval_ns);
	}
	g_hash_table_foreach_remove(tracker->by_pid, is_gone, tracker);
}

static void clear_row(void *row)
{
	g_free(((struct tracked_row *)row)->why);
}

static int by_watch_and_pid(const void *first, const void *second)
{
	const struct tracked_row *a = first;
	const struct tracked_row *b = second;
	return (int)(a->watch != b->watch ? a->watch - b->watch : a->pid - b->pid);
}

struct tracker_listing *tracker_list(struct tracker *tracker)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&tracker->lock);
	struct tracker_listing *listing = g_new(struct tracker_listing, 1);
	GHashTableIter each;

	listing->watches = g_ptr_array_new_with_free_func((GDestroyNotify)watch_unref);
	for (guint i = 0; i < tracker->duties->len; i++)
		g_ptr_array_add(listing->watches,
				watch_ref(((struct duty *)tracker->duties->pdata[i])->watch));

	listing->rows = g_array_new(FALSE, FALSE, sizeof(struct tracked_row));
	g_array_set_clear_func(listing->rows, clear_row);
	g_hash_table_iter_init(&each, tracker->by_pid);
	for (struct tracked *tracked; g_hash_table_iter_next(&each, NULL, (void **)&tracked);) {
		if (!tracked->duty)
			continue;
		struct tracked_row row = { .watch = tracked->duty->rank,
					   .pid = tracked->sighting.identity.pid,
					   .standing = tracked->standing,
					   .anon_bytes = tracked->anon_bytes };
		memcpy(row.comm, tracked->sighting.comm, sizeof(row.comm));
		row.why = g_strdup(tracked->why);
		g_array_append_val(listing->rows, row);
	}
	g_array_sort(listing->rows, by_watch_and_pid);
	return listing;
}

void tracker_listing_free(struct tracker_listing *listing)
{
	g_ptr_array_unref(listing->watches);
	g_array_unref(listing->rows);
	g_free(listing);
}

/* With the lock held. */
static bool concerns(struct tracker *tracker, const struct duty *duty, const struct query *query)
{
	const struct tracked *tracked =
		g_hash_table_lookup(tracker->by_pid, GUINT_TO_POINTER(query->pid));
	return (!query->watch || g_ascii_strcasecmp(query->watch, duty->watch->name) == 0) &&
	       (!tracked || !tracked->duty || tracked->duty == duty);
}

void tracker_scan_leaks(struct tracker *tracker, const struct query *query)
{
	g_mutex_lock(&tracker->lock);
	for (guint i = 0; i < tracker->duties->len; i++) {
		const struct duty *duty = tracker->duties->pdata[i];
		if (concerns(tracker, duty, query))
			profiler_scan_leaks(duty->profiler, query->pid);
	}
	g_mutex_unlock(&tracker->lock);
}

bool tracker_refresh(struct tracker *tracker, const struct query *query, uint64_t patience_ns)
{
	struct refresh *refresh = refresh_new();

	g_mutex_lock(&tracker->lock);
	for (guint i = 0; i < tracker->duties->len; i++) {
		const struct duty *duty = tracker->duties->pdata[i];
		if (concerns(tracker, duty, query))
			profiler_refresh(duty->profiler, refresh);
	}
	g_mutex_unlock(&tracker->lock);
	return refresh_finish(refresh, patience_ns);
}
