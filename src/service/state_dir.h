/* service/state_dir.h: the names of the service's files, and keeping them within their limits.
 * A file whose name is not of that form is never listed, counted or removed. */
#pragma once
#include "base/error.h"
#include "snapshot/snapshot.h"

/* Creates it, for its owner only, and locks it against a second service. */
int state_dir_open(const char *path, struct error *err, int *fd);

/* If the path no longer leads to the directory, does the same again, under the same number. It
 * returns 1 then, and 0 if there was no need. */
int state_dir_restore(const char *path, int fd, struct error *err);

/* "20260131T093000Z-api-redis_server-4242", which no file has yet, and which is not `in_use`.
 * Endings follow a stem. */
char *state_dir_new_stem(int fd, const char *watch, const struct process_snapshot *process,
			 int64_t wall_time_ns, GHashTable *in_use);

bool state_dir_is_own(const char *name);
GPtrArray *state_dir_list(int fd); /* names, the latest start first */

uint64_t state_dir_bytes_of(int fd, const char *stem);
void state_dir_remove(int fd, const char *stem);

/* Removes the files of each stem that was last written before `oldest_s`, and then more, oldest
 * first, until `max_bytes` are left. It spares the stems in `in_use`. Returns the bytes left. */
uint64_t state_dir_prune(int fd, int64_t oldest_s, uint64_t max_bytes, GHashTable *in_use);
