/* top/feed.h: does all that takes time off the screen's thread, so that keys never wait. One thread
 * takes snapshots. Another makes listings, so a new sort need not wait for a snapshot. */
#pragma once
#include "report/views/view_table.h"
#include "snapshot/source.h"

struct rate {
	int64_t allocs_per_s; /* both may be NOT_MEASURED */
	int64_t bytes_per_s;
};

/* A snapshot, and how fast each process had been allocating since the one before. Shared. */
struct feed_update {
	struct snapshot *snapshot;
	bool is_last;
	struct rate rates[];
};

struct feed_update *feed_update_ref(struct feed_update *update); /* both accept NULL */
void feed_update_unref(struct feed_update *update);

/* What the user wants to see. */
struct view_request {
	struct listing_request listing;
	bool picks_process; /* the feed may move on from a process that has ended */
	bool picks_view;    /* it may show a look in place of stacks that were not collected */
	struct feed_update *frozen; /* shown instead of the latest, or NULL */
	struct feed_update *mark;   /* subtracted, or NULL */
};

void view_request_clear(struct view_request *request);

/* What was made for a view_request. */
struct rendered_view {
	uint64_t request_number;
	struct feed_update *update;
	struct listing *listing; /* NULL while there is no process */
};

void rendered_view_free(struct rendered_view *rendered); /* accepts NULL */

/* Waits for the interval, or until the source ends. True if `stop_fd` became readable first. */
bool wait_for_next_snapshot(const struct source *source, int stop_fd, uint64_t interval_ns);

struct feed;

/* Adds to the eventfd `wake_fd` whenever there is something to take. */
int feed_start(struct source *source, uint64_t interval_ns, const struct view_request *request,
	       int wake_fd, struct error *err, struct feed **out);
void feed_stop(struct feed *feed); /* waits for a snapshot that is being taken */

/* Copies the request, and returns its number. Requests that were not yet begun are forgotten. */
uint64_t feed_request(struct feed *feed, const struct view_request *request);

/* A later view has the result. False if the source has ended. */
bool feed_scan_leaks(struct feed *feed);

/* Asks that the next look be judged, which not every source can do. False if it has ended. */
bool feed_judge_look(struct feed *feed);
/* The update that followed, once, or NULL. The caller gets a reference. */
struct feed_update *feed_take_judged(struct feed *feed);

/* The newest view, once, or NULL. Fails if the source did. */
int feed_take(struct feed *feed, struct error *err, struct rendered_view **out);
