/* service/tracker.h: finds the processes that the watches match, follows their memory, and decides
 * when each is profiled or looked at. It reads only /proc, and holds nothing of a process open. */
#pragma once
#include "service/tracked.h"

#define TRACKER_SCAN_MS 500

struct tracker;

/* The first four are for one thread at a time. */
struct tracker *tracker_new(struct snapshot_cache *cache, struct archive *archive);
void tracker_free(struct tracker *tracker); /* once every target is detached and posted */

/* A watch that has not changed keeps its profiles, but for those that an earlier one now matches.
 * Whatever was refused gets another chance. */
void tracker_configure(struct tracker *tracker, const struct config *config);
void tracker_scan(struct tracker *tracker);

struct tracked_row {
	const char *watch; /* one of the names that come with the rows */
	uint32_t rank;	   /* its index among them */
	uint32_t pid;
	char comm[16];
	enum tracked_state state;
	int64_t anon_bytes;		 /* as last followed, or NOT_MEASURED */
	char *why;			 /* it was refused, or NULL */
	char *note;			 /* what a look has shown, or why there is none; or NULL */
	struct process_snapshot *looked; /* its latest look without probes, or NULL */
	const struct process_snapshot *profile; /* the latest, or NULL; overview_take sets it */
};

static inline const struct look *tracked_row_look(const struct tracked_row *row)
{
	const struct process_snapshot *process = row->profile ?: row->looked;
	return process ? process->look : NULL;
}

/* The names of the watches, and a struct tracked_row for each listed process, by watch and pid. */
void tracker_list(struct tracker *tracker, GPtrArray **watches, GArray **rows);
GPtrArray *tracker_explain_pids(struct tracker *tracker); /* see watch_explain_pids */
bool tracker_has_watch(struct tracker *tracker, const char *name);

/* The latest look without probes at the process that the query names, or NULL. */
struct process_snapshot *tracker_find_look(struct tracker *tracker, const struct query *query,
					   bool *follows_profile);

/* Returns when the cache has snapshots of this moment for the query, or false if that
 * takes too long. */
bool tracker_refresh(struct tracker *tracker, const struct query *query, uint64_t patience_ns);

/* Does not wait. The next refresh has the results. */
void tracker_scan_leaks(struct tracker *tracker, const struct query *query);
