/* leaks/suppressions.h: leaks that are known, in LeakSanitizer's format of `leak:PATTERN` lines.
 * A list of them is a GPtrArray that owns its patterns. */
#pragma once
#include "base/error.h"
#include "model/snapshot.h"

#define SUPPRESSIONS_MAX_BYTES (1 << 20)

/* Both append to `patterns`, and on failure append nothing. */
int suppressions_parse(const char *text, size_t length, struct error *err, GPtrArray *patterns);
int suppressions_load(const char *path, struct error *err, GPtrArray *patterns);

/* A pattern may match any part of the name. `*` is any text, and `^` and `$` are its ends. */
bool suppression_matches(const char *pattern, const char *name);

/* By the function, source file or module. */
bool suppressions_cover(const GPtrArray *patterns, const struct location *location);
