#include "top/feed.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "report/ranking.h"
#include "snapshot/difference.h"
#include "top/pace.h"

/* The first snapshot of a live run is all but empty, so the second comes soon. */
#define FIRST_INTERVAL_NS (250 * NS_PER_MS)

struct feed {
	struct source *source;
	uint64_t interval_ns;
	int wake_fd;
	int stop_fd;
	GThread *reader;
	GThread *builder;

	GMutex lock; /* for all below */
	GCond changed;
	bool stopping;
	bool has_work;
	struct wish wish;
	uint64_t wish_number;
	struct reading *latest;
	struct scene *ready;
	struct error failure;
};

struct reading *reading_ref(struct reading *reading)
{
	return reading ? g_atomic_rc_box_acquire(reading) : NULL;
}

static void clear_reading(void *reading)
{
	snapshot_unref(((struct reading *)reading)->snapshot);
}

void reading_unref(struct reading *reading)
{
	if (reading)
		g_atomic_rc_box_release_full(reading, clear_reading);
}

static struct rate rate_between(const struct process_snapshot *before,
				const struct process_snapshot *now)
{
	if (!before || now->end.reason != END_RUNNING || now->duration_ns <= before->duration_ns)
		return (struct rate){ NOT_MEASURED, NOT_MEASURED };

	double seconds = (double)(now->duration_ns - before->duration_ns) / NS_PER_S;
	return (struct rate){
		(int64_t)((double)(now->totals.allocs - before->totals.allocs) / seconds),
		(int64_t)((double)(now->totals.alloc_bytes - before->totals.alloc_bytes) / seconds),
	};
}

/* Takes the snapshot's reference. */
static struct reading *reading_new(struct snapshot *snapshot, const struct reading *previous,
				   bool is_last)
{
	guint count = snapshot->processes->len;
	struct reading *reading =
		g_atomic_rc_box_alloc(sizeof(*reading) + count * sizeof(struct rate));

	reading->snapshot = snapshot;
	reading->is_last = is_last;
	for (guint i = 0; i < count; i++)
		reading->rates[i] = rate_between(
			previous ? snapshot_counterpart(previous->snapshot, snapshot, i) : NULL,
			snapshot_process(snapshot, i));
	return reading;
}

static struct wish wish_copy(const struct wish *wish)
{
	struct wish copy = *wish;
	GHashTableIter iterator;
	void *key, *value;

	copy.request.search = g_strdup(wish->request.search);
	copy.request.opened = g_hash_table_new(NULL, NULL);
	g_hash_table_iter_init(&iterator, wish->request.opened);
	while (g_hash_table_iter_next(&iterator, &key, &value))
		g_hash_table_insert(copy.request.opened, key, value);
	reading_ref(copy.frozen);
	reading_ref(copy.mark);
	return copy;
}

static void wish_clear(struct wish *wish)
{
	g_free((char *)wish->request.search);
	g_hash_table_unref(wish->request.opened);
	reading_unref(wish->frozen);
	reading_unref(wish->mark);
}

void scene_free(struct scene *scene)
{
	if (!scene)
		return;
	listing_free(scene->listing);
	reading_unref(scene->reading);
	g_free(scene);
}

/* Only this thread changes `latest`, so it reads it without the lock. */
static bool read_once(struct feed *feed)
{
	bool is_last = pace_has_ended(feed->source);
	struct snapshot *snapshot = NULL;
	struct error failure = { 0 };
	int rc = feed->source->snapshot(feed->source, &failure, &snapshot);
	struct reading *previous = feed->latest;
	struct reading *reading =
		rc < 0 ? reading_ref(previous) : reading_new(snapshot, previous, is_last);

	g_mutex_lock(&feed->lock);
	feed->latest = reading;
	feed->has_work |= !feed->wish.frozen;
	if (rc < 0) {
		feed->failure = failure;
		eventfd_write(feed->wake_fd, 1);
	}
	g_cond_signal(&feed->changed);
	g_mutex_unlock(&feed->lock);
	reading_unref(previous);
	return rc == 0 && !is_last;
}

static void *read_snapshots(void *data)
{
	struct feed *feed = data;
	uint64_t wait_ns = MIN(feed->interval_ns, FIRST_INTERVAL_NS);

	while (read_once(feed) && !pace_wait(feed->source, feed->stop_fd, wait_ns))
		wait_ns = feed->interval_ns;
	return NULL;
}

/* Stays with a process while it runs, and then moves on to the largest that still does. */
static size_t pick_process(const struct snapshot *snapshot, const struct wish *wish)
{
	size_t current = MIN(wish->request.process, snapshot->processes->len - 1);
	const struct process_snapshot *process = snapshot_process(snapshot, current);

	if (!wish->picks_process || process->end.reason == END_RUNNING)
		return current;

	g_autoptr(GArray) ranks = rank_processes(snapshot, METRIC_LIVE);
	for (guint i = 0; i < ranks->len; i++) {
		if (snapshot_process(snapshot, rank_at(ranks, i)->index)->end.reason == END_RUNNING)
			return rank_at(ranks, i)->index;
	}
	return process->end.reason == END_EXEC ? snapshot->processes->len - 1 : current;
}

static struct listing *make_listing(const struct snapshot *snapshot, const struct wish *wish)
{
	if (!snapshot->processes->len)
		return NULL;

	struct listing_request request = wish->request;
	request.process = pick_process(snapshot, wish);
	AUTO(snapshot_unref)
	struct snapshot *changes =
		wish->mark ? snapshot_since(snapshot, wish->mark->snapshot) : NULL;
	return listing_new(changes ?: snapshot, &request);
}

static void *build_scenes(void *data)
{
	struct feed *feed = data;

	g_mutex_lock(&feed->lock);
	while (!feed->stopping) {
		if (!feed->has_work || !feed->latest) {
			g_cond_wait(&feed->changed, &feed->lock);
			continue;
		}
		struct wish wish = wish_copy(&feed->wish);
		struct scene *scene = g_new(struct scene, 1);
		scene->wish_number = feed->wish_number;
		scene->reading = reading_ref(wish.frozen ?: feed->latest);
		feed->has_work = false;
		g_mutex_unlock(&feed->lock);

		scene->listing = make_listing(scene->reading->snapshot, &wish);
		wish_clear(&wish);

		g_mutex_lock(&feed->lock);
		if (scene->listing && scene->wish_number == feed->wish_number)
			feed->wish.request.process = scene->listing->request.process;
		scene_free(feed->ready);
		feed->ready = scene;
		eventfd_write(feed->wake_fd, 1);
	}
	g_mutex_unlock(&feed->lock);
	return NULL;
}

int feed_start(struct source *source, uint64_t interval_ns, const struct wish *wish, int wake_fd,
	       struct error *err, struct feed **out)
{
	int stop_fd = eventfd(0, EFD_CLOEXEC);
	if (stop_fd < 0)
		return error_errno(err, -errno, "starting the full-screen view");

	struct feed *feed = g_new(struct feed, 1);
	*feed = (struct feed){ .source = source,
			       .interval_ns = interval_ns,
			       .wake_fd = wake_fd,
			       .stop_fd = stop_fd,
			       .wish = wish_copy(wish) };
	g_mutex_init(&feed->lock);
	g_cond_init(&feed->changed);
	feed->reader = g_thread_new("top-snapshots", read_snapshots, feed);
	feed->builder = g_thread_new("top-listings", build_scenes, feed);
	*out = feed;
	return 0;
}

void feed_stop(struct feed *feed)
{
	g_mutex_lock(&feed->lock);
	feed->stopping = true;
	g_cond_signal(&feed->changed);
	g_mutex_unlock(&feed->lock);
	eventfd_write(feed->stop_fd, 1);
	g_thread_join(feed->reader);
	g_thread_join(feed->builder);

	close(feed->stop_fd);
	wish_clear(&feed->wish);
	reading_unref(feed->latest);
	scene_free(feed->ready);
	g_cond_clear(&feed->changed);
	g_mutex_clear(&feed->lock);
	g_free(feed);
}

uint64_t feed_wish(struct feed *feed, const struct wish *wish)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	wish_clear(&feed->wish);
	feed->wish = wish_copy(wish);
	feed->has_work = true;
	g_cond_signal(&feed->changed);
	return ++feed->wish_number;
}

bool feed_scan_leaks(struct feed *feed)
{
	feed->source->command(feed->source, SOURCE_SCAN_LEAKS);
	return !pace_has_ended(feed->source);
}

int feed_take(struct feed *feed, struct error *err, struct scene **out)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	if (feed->failure.code < 0) {
		*err = feed->failure;
		return err->code;
	}
	*out = MOVE(feed->ready);
	return 0;
}
