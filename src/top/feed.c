#include "top/feed.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "snapshot/difference.h"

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
	struct view_request request;
	uint64_t request_number;
	bool judges_next;
	struct feed_update *judged; /* the answer to that, until it is taken */
	struct feed_update *latest;
	struct rendered_view *ready;
	struct error failure;
};

struct feed_update *feed_update_ref(struct feed_update *update)
{
	return update ? g_atomic_rc_box_acquire(update) : NULL;
}

static void clear_update(void *update)
{
	snapshot_unref(((struct feed_update *)update)->snapshot);
}

void feed_update_unref(struct feed_update *update)
{
	if (update)
		g_atomic_rc_box_release_full(update, clear_update);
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
static struct feed_update *feed_update_new(struct snapshot *snapshot,
					   const struct feed_update *previous, bool is_last)
{
	guint count = snapshot->processes->len;
	struct feed_update *update =
		g_atomic_rc_box_alloc(sizeof(*update) + count * sizeof(struct rate));

	update->snapshot = snapshot;
	update->is_last = is_last;
	for (guint i = 0; i < count; i++)
		update->rates[i] = rate_between(
			previous ? snapshot_counterpart(previous->snapshot, snapshot, i) : NULL,
			snapshot_process(snapshot, i));
	return update;
}

static struct view_request view_request_copy(const struct view_request *request)
{
	struct view_request copy = *request;
	GHashTableIter iterator;
	void *key, *value;

	copy.listing.search = g_strdup(request->listing.search);
	copy.listing.opened = g_hash_table_new(NULL, NULL);
	g_hash_table_iter_init(&iterator, request->listing.opened);
	while (g_hash_table_iter_next(&iterator, &key, &value))
		g_hash_table_insert(copy.listing.opened, key, value);
	feed_update_ref(copy.frozen);
	feed_update_ref(copy.mark);
	return copy;
}

void view_request_clear(struct view_request *request)
{
	g_free((char *)request->listing.search);
	g_hash_table_unref(request->listing.opened);
	feed_update_unref(request->frozen);
	feed_update_unref(request->mark);
}

void rendered_view_free(struct rendered_view *rendered)
{
	if (!rendered)
		return;
	listing_free(rendered->listing);
	feed_update_unref(rendered->update);
	g_free(rendered);
}

/* Only this thread changes `latest`, so it reads it without the lock. */
static bool read_once(struct feed *feed)
{
	bool is_last = source_has_ended(feed->source, 0);
	struct snapshot *snapshot = NULL;
	struct error failure = { 0 };

	/* Asked here, so that it is known which snapshot has the answer. */
	g_mutex_lock(&feed->lock);
	bool judges = feed->judges_next;
	feed->judges_next = false;
	g_mutex_unlock(&feed->lock);
	if (judges)
		feed->source->command(feed->source, SOURCE_SCAN_LEAKS);

	int rc = feed->source->snapshot(feed->source, &failure, &snapshot);
	struct feed_update *previous = feed->latest;
	struct feed_update *update =
		rc < 0 ? feed_update_ref(previous) : feed_update_new(snapshot, previous, is_last);

	g_mutex_lock(&feed->lock);
	feed->latest = update;
	feed->has_work |= !feed->request.frozen;
	if (judges) {
		feed_update_unref(feed->judged);
		feed->judged = feed_update_ref(update);
	}
	if (rc < 0)
		feed->failure = failure;
	if (rc < 0 || judges)
		eventfd_write(feed->wake_fd, 1);
	g_cond_signal(&feed->changed);
	g_mutex_unlock(&feed->lock);
	feed_update_unref(previous);
	return rc == 0 && !is_last;
}

bool wait_for_next_snapshot(const struct source *source, int stop_fd, uint64_t interval_ns)
{
	struct pollfd fds[] = { { stop_fd, POLLIN, 0 }, { source->ended_fd, POLLIN, 0 } };
	uint64_t deadline_ns = clock_now_ns() + interval_ns;

	for (uint64_t left_ns = interval_ns; left_ns; left_ns = clock_ns_until(deadline_ns)) {
		struct timespec left = { left_ns / NS_PER_S, left_ns % NS_PER_S };
		if (ppoll(fds, G_N_ELEMENTS(fds), &left, NULL) >= 0 || errno != EINTR)
			break;
	}
	return fds[0].revents;
}

static void *read_snapshots(void *data)
{
	struct feed *feed = data;
	uint64_t wait_ns = MIN(feed->interval_ns, FIRST_INTERVAL_NS);

	while (read_once(feed) && !wait_for_next_snapshot(feed->source, feed->stop_fd, wait_ns))
		wait_ns = feed->interval_ns;
	return NULL;
}

/* Stays with a process while it runs, and then moves on to the largest that still does. */
static size_t pick_process(const struct snapshot *snapshot, const struct view_request *request)
{
	size_t current = MIN(request->listing.process, snapshot->processes->len - 1);
	const struct process_snapshot *process = snapshot_process(snapshot, current);

	if (!request->picks_process || process->end.reason == END_RUNNING)
		return current;

	g_autoptr(GArray) ranks = rank_processes(snapshot, METRIC_LIVE);
	for (guint i = 0; i < ranks->len; i++) {
		if (snapshot_process(snapshot, rank_at(ranks, i)->index)->end.reason == END_RUNNING)
			return rank_at(ranks, i)->index;
	}
	return process->end.reason == END_EXEC ? snapshot->processes->len - 1 : current;
}

static enum view pick_view(const struct process_snapshot *process,
			   const struct view_request *request)
{
	enum view view = request->listing.options.view;

	if (!request->picks_view || view != VIEW_STACKS || !is_look_alone(process))
		return view;
	if (!process->look)
		return VIEW_TYPES;

	const struct look *look = process->look;
	bool is_mostly_blocks =
		bounded_share(look->resident.heap_in_use_bytes, look->rss_bytes) > 0.25;
	return is_mostly_blocks && look->types->len ? VIEW_TYPES : VIEW_MEMORY;
}

static struct listing *make_listing(const struct snapshot *snapshot,
				    const struct view_request *request)
{
	if (!snapshot->processes->len)
		return NULL;

	struct listing_request wanted = request->listing;
	wanted.hides_empty = wanted.joins_stacks = true;
	wanted.process = pick_process(snapshot, request);
	wanted.options.view = pick_view(snapshot_process(snapshot, wanted.process), request);
	AUTO(snapshot_unref)
	struct snapshot *changes =
		request->mark ? snapshot_since(snapshot, request->mark->snapshot) : NULL;
	return listing_open(changes ?: snapshot, &wanted);
}

static void *render_views(void *data)
{
	struct feed *feed = data;

	g_mutex_lock(&feed->lock);
	while (!feed->stopping) {
		if (!feed->has_work || !feed->latest) {
			g_cond_wait(&feed->changed, &feed->lock);
			continue;
		}
		struct view_request request = view_request_copy(&feed->request);
		struct rendered_view *rendered =
			NEW(struct rendered_view, feed->request_number,
			    .update = feed_update_ref(request.frozen ?: feed->latest));
		feed->has_work = false;
		g_mutex_unlock(&feed->lock);

		rendered->listing = make_listing(rendered->update->snapshot, &request);
		view_request_clear(&request);

		g_mutex_lock(&feed->lock);
		if (rendered->listing && rendered->request_number == feed->request_number)
			feed->request.listing.process = rendered->listing->request.process;
		rendered_view_free(feed->ready);
		feed->ready = rendered;
		eventfd_write(feed->wake_fd, 1);
	}
	g_mutex_unlock(&feed->lock);
	return NULL;
}

int feed_start(struct source *source, uint64_t interval_ns, const struct view_request *request,
	       int wake_fd, struct error *err, struct feed **out)
{
	int stop_fd = eventfd(0, EFD_CLOEXEC);
	if (stop_fd < 0)
		return error_errno(err, -errno, "starting the full-screen view");

	struct feed *feed =
		NEW(struct feed, .source = source, .interval_ns = interval_ns, .wake_fd = wake_fd,
		    .stop_fd = stop_fd, .request = view_request_copy(request));
	g_mutex_init(&feed->lock);
	g_cond_init(&feed->changed);
	feed->reader = g_thread_new("top-snapshots", read_snapshots, feed);
	feed->builder = g_thread_new("top-listings", render_views, feed);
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
	view_request_clear(&feed->request);
	feed_update_unref(feed->judged);
	feed_update_unref(feed->latest);
	rendered_view_free(feed->ready);
	g_cond_clear(&feed->changed);
	g_mutex_clear(&feed->lock);
	g_free(feed);
}

uint64_t feed_request(struct feed *feed, const struct view_request *request)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	view_request_clear(&feed->request);
	feed->request = view_request_copy(request);
	feed->has_work = true;
	g_cond_signal(&feed->changed);
	return ++feed->request_number;
}

bool feed_scan_leaks(struct feed *feed)
{
	feed->source->command(feed->source, SOURCE_SCAN_LEAKS);
	return !source_has_ended(feed->source, 0);
}

bool feed_judge_look(struct feed *feed)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	feed->judges_next = !source_has_ended(feed->source, 0);
	return feed->judges_next;
}

struct feed_update *feed_take_judged(struct feed *feed)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	return MOVE(feed->judged);
}

int feed_take(struct feed *feed, struct error *err, struct rendered_view **out)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&feed->lock);

	if (feed->failure.code < 0) {
		*err = feed->failure;
		return err->code;
	}
	*out = MOVE(feed->ready);
	return 0;
}
