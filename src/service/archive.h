/* service/archive.h: the thread that waits for the disk and the journal, so that no profiler does.
 * It keeps the files of each process, and the state directory within its limits. */
#pragma once
#include "service/config.h"

struct archive;

int archive_start(const struct config *config, struct error *err, struct archive **out);
void archive_stop(struct archive *archive); /* writes all that is waiting */

/* Any thread may call the rest. None of them waits. */
void archive_set_limits(struct archive *archive, const struct config *config);

/* If it is behind, a process's newer snapshot takes the place of one that is still waiting. */
void archive_post(struct archive *archive, const char *watch, struct process_snapshot *process,
		  int64_t wall_time_ns);

struct archive_state {
	const char *directory; /* borrowed, like the next */
	int directory_fd;
	uint64_t used_bytes;
	uint64_t max_bytes;
	uint64_t failures;
	struct error trouble; /* why the latest write failed; its code is 0 if it did not */
};

struct archive_state archive_state(struct archive *archive);
