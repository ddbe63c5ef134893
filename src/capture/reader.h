/* capture/reader.h: reads a .hw capture, which is untrusted and is never altered.
 * A reader sees the capture as it was when opened. Close it soon if that is still being written,
 * as the writer's side file grows meanwhile. One thread at a time. */
#pragma once
#include "base/error.h"
#include "snapshot/moments.h"
#include "snapshot/snapshot.h"

struct store_reader;

/* An error says whether the file is empty, cut, foreign, corrupt or of a newer version. */
int store_reader_open(const char *path, struct error *err, struct store_reader **out);
void store_reader_close(struct store_reader *reader); /* accepts NULL */
DEFINE_AUTO(struct store_reader, store_reader_close)

/* struct moment: one for each snapshot, oldest first. Never empty. */
const GArray *store_reader_moments(const struct store_reader *reader);

/* The snapshot at an index of the moments. It may outlive the reader. An outline is quick to load:
 * it has each process's own figures but no stacks, so its checksum goes unchecked. */
int store_reader_load(struct store_reader *reader, size_t index, struct error *err,
		      struct snapshot **out);
int store_reader_outline(struct store_reader *reader, size_t index, struct error *err,
			 struct snapshot **out);

/* Whether a program has the capture at `path` open while it is unfinished. Not for one that this
 * process is writing, which would lose its locks. */
bool store_is_in_use(const char *path);

/* The last snapshot of the capture at `path`. */
int store_read_last(const char *path, struct error *err, struct snapshot **out);
