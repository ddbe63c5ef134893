/* capture/writer.h: writes a .hw capture, a snapshot at a time. docs/captures.md has the format.
 * It waits for the disk, so keep it off the drain. One thread at a time. */
#pragma once
#include "base/error.h"
#include "snapshot/snapshot.h"

struct capture_writer;

/* Touches no file: the first snapshot replaces whatever is at the path. Under sudo the capture
 * belongs to the user who typed that. */
struct capture_writer *capture_writer_new(const char *path);

/* Adds the run's next snapshot, and thins the older ones. The capture can be read meanwhile.
 * After a failure it holds what it held before, and the next call may succeed. */
int capture_writer_append(struct capture_writer *writer, const struct snapshot *snapshot,
			  struct error *err);

/* Compacts the capture and removes SQLite's side files, unless a reader still has it open. */
void capture_writer_close(struct capture_writer *writer);

/* A whole capture at once. `earlier` has struct snapshot *, oldest first, or is NULL. */
int capture_write_stream(FILE *out, const GPtrArray *earlier, const struct snapshot *last,
			 struct error *err);

/* Whether its file was deleted or replaced, so that what it appends is lost. */
bool capture_writer_lost_file(const struct capture_writer *writer);
