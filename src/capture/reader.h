/* capture/reader.h: reads a .hw capture, which is untrusted and is never altered.
 * A reader sees the capture as it was when opened. Close it soon if that is still being written,
 * as the writer's side file grows meanwhile. One thread at a time. */
#pragma once
#include "base/error.h"
#include "snapshot/moments.h"
#include "snapshot/snapshot.h"

struct capture_reader;

/* An error says whether the file is empty, cut, foreign, corrupt or of a newer version. */
int capture_reader_open(const char *path, struct error *err, struct capture_reader **out);
void capture_reader_close(struct capture_reader *reader);
DEFINE_AUTO(struct capture_reader, capture_reader_close)

/* struct moment: one for each snapshot, oldest first. Never empty. */
const GArray *capture_reader_moments(const struct capture_reader *reader);

/* The snapshot at an index of the moments. It may outlive the reader. The checksum of an outline
 * goes unchecked. */
int capture_reader_load(struct capture_reader *reader, size_t index, enum snapshot_detail detail,
			struct error *err, struct snapshot **out);

/* Whether a program has the capture at `path` open while it is unfinished. Not for one that this
 * process is writing, which would lose its locks. */
bool capture_is_in_use(const char *path);

/* The last snapshot of a capture that is in memory. `name` is what an error calls it. */
int capture_read_bytes(const char *name, const void *bytes, size_t length, struct error *err,
		       struct snapshot **out);
