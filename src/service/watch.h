/* service/watch.h: one [watch] section: which processes, and how to profile them.
 * It never changes once it has been read, so any thread that holds a reference may use it. */
#pragma once
#include "service/named_pids.h"
#include "snapshot/snapshot.h"

#define WATCH_MAX_NAME_BYTES 40

enum criterion {
	BY_UNIT,
	BY_NAME,
	BY_EXE,
	BY_CGROUP,
	BY_CMDLINE, /* last, since to read it takes a lock of the process's */
};
#define CRITERIA (BY_CMDLINE + 1)

struct named_user {
	uint32_t uid;
	char *text; /* as it was written */
};

struct growth_rule {
	uint64_t bytes; /* 0 to attach at once */
	uint64_t window_ns;
};

struct watch {
	char *name;

	/* One of each kind that has any must match. */
	GArray *pids;		    /* struct named_pid */
	GArray *users;		    /* struct named_user */
	GPtrArray *globs[CRITERIA]; /* char * */

	enum mode mode;
	uint64_t sample_bytes; /* 0 in exact mode; or SAMPLE_BYTES_AUTO */
	double budget;
	struct growth_rule when_growing;
	uint64_t profile_for_ns; /* or 0 */
	uint32_t max_processes;
	bool inspects;
	bool follows_touches;
	bool reads_python;
	char *allocator;       /* FILE[:PREFIX], or NULL */
	GPtrArray *debug_dirs; /* char *, and a NULL after them */
};

/* A valid name needs no escape in a request, a label or a page. Letter case does not tell names
 * apart. */
bool watch_name_is_valid(const char *name);

struct watch *watch_new(const char *name);
struct watch *watch_ref(struct watch *watch);
void watch_unref(struct watch *watch);

bool watch_equal(const struct watch *a, const struct watch *b);

/* Adds a sentence for each of its pids that matches no process. They are not printable yet. */
void watch_explain_pids(const struct watch *watch, GPtrArray *sentences);

/* A process, as far as it has been read: matching reads only what a watch asks about. */
struct watch_candidate {
	struct identity identity;
	const char *comm;
	char *status; /* the text of that file */
	char *exe;
	char **arguments;
	GArray *cgroups; /* struct cgroup */
};

void watch_candidate_clear(struct watch_candidate *candidate);
bool watch_matches(const struct watch *watch, struct watch_candidate *candidate);
