/* snapshot/snapshot.h: everything known about the watched processes at one moment.
 *
 * Every view reads one of these, whether it came from a live run or a file. Once handed out a
 * snapshot never changes, so any thread that holds a reference may read it. */
#pragma once
#include "snapshot/contents.h"

/* How much of a saved snapshot to load. */
enum snapshot_detail {
	SNAPSHOT_WHOLE,
	SNAPSHOT_OUTLINE, /* quicker: each process's own figures, and perhaps no stacks */
};

/* Empty, with every array allocated. Counts are 0, and what may have no value is NOT_MEASURED. */
struct process_snapshot *process_snapshot_new(void);
/* A copy to make another snapshot from. It has no stacks or mappings yet, has its own warnings
 * and threads, and shares the timeline, nodes and locations. */
struct process_snapshot *process_snapshot_derive(const struct process_snapshot *from);
/* Gives it the nodes, locations and names of another in place of its own. */
void process_snapshot_share_frames(struct process_snapshot *process,
				   const struct process_snapshot *from);
struct process_snapshot *process_snapshot_ref(struct process_snapshot *process);
void process_snapshot_unref(struct process_snapshot *process); /* accepts NULL */
DEFINE_AUTO(struct process_snapshot, process_snapshot_unref)

struct snapshot *snapshot_new(void);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot); /* accepts NULL */
DEFINE_AUTO(struct snapshot, snapshot_unref)

/* As they are spelled in JSON. */
const char *doubt_name(enum doubt doubt);	   /* NULL for DOUBT_NONE */
const char *language_name(enum language language); /* NULL for LANGUAGE_NATIVE */
const char *verdict_name(enum verdict verdict);
const char *mode_name(enum mode mode);
const char *collection_name(enum collection collection);
const char *end_reason_name(enum end_reason reason);
