/* top/feed.h: does off the screen's thread all that takes time, so that keys never wait.
 * One thread takes snapshots. Another makes listings, so a new sort need not wait for a snapshot.
 */
#pragma once
#include "report/views/listing.h"
#include "snapshot/source.h"

struct rate {
	int64_t allocs_per_s; /* both may be NOT_MEASURED */
	int64_t bytes_per_s;
};

/* A snapshot, and how fast each process had been allocating since the one before. Shared. */
struct reading {
	struct snapshot *snapshot;
	bool is_last;
	struct rate rates[];
};

struct reading *reading_ref(struct reading *reading); /* both accept NULL */
void reading_unref(struct reading *reading);

/* What the user wants to see. */
struct wish {
	struct listing_request request;
	bool picks_process;	/* the feed may move on from a process that has ended */
	struct reading *frozen; /* shown instead of the latest, or NULL */
	struct reading *mark;	/* subtracted, or NULL */
};

/* A wish, fulfilled. */
struct scene {
	uint64_t wish_number;
	struct reading *reading;
	struct listing *listing; /* NULL while there is no process */
};

void scene_free(struct scene *scene); /* accepts NULL */

struct feed;

/* Adds to the eventfd `wake_fd` whenever there is something to take. */
int feed_start(struct source *source, uint64_t interval_ns, const struct wish *wish, int wake_fd,
	       struct error *err, struct feed **out);
void feed_stop(struct feed *feed); /* waits for a snapshot that is being taken */

/* Copies the wish, and returns its number. Wishes that were not yet begun are forgotten. */
uint64_t feed_wish(struct feed *feed, const struct wish *wish);

/* A later scene has the result. False if the source has ended. */
bool feed_scan_leaks(struct feed *feed);

/* The newest scene, once, or NULL. Fails if the source did. */
int feed_take(struct feed *feed, struct error *err, struct scene **out);
