/* base/atomic_file.h: a file that gets its name last, so that it appears whole or not
 * at all, even after a power cut. Under sudo it belongs to the user who typed that. It takes the
 * permissions of a file that it replaces. A device or a pipe is written directly. */
#pragma once
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"

#define ATOMIC_FILE_PREFIX ".heapwatch-" /* of temporary names */

struct atomic_file {
	FILE *file;
	char *given_path;
	char *path;
	char *temporary; /* its name meanwhile, or NULL */
	bool is_nameless;
};

int atomic_file_begin(const char *path, struct error *err, struct atomic_file **out);

/* Puts it in its place. The file stays open for more. */
int atomic_file_publish(struct atomic_file *atomic, struct error *err);

/* Closes it, and removes it unless it was published. */
void atomic_file_discard(struct atomic_file *atomic);
DEFINE_AUTO(struct atomic_file, atomic_file_discard)

bool atomic_file_is_stream(const char *path);

/* Words a failure to write, with its remedy, and returns code. */
int atomic_file_cannot_write(const char *path, int code, struct error *err);
