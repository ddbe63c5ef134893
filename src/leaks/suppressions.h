/* leaks/suppressions.h: leaks that are known, in LeakSanitizer's format of `leak:PATTERN` lines.
 * A list of them is a GPtrArray that owns its patterns. */
#pragma once
#include "base/error.h"
#include "snapshot/snapshot.h"
#include "symbols/module_file.h"

#define SUPPRESSIONS_MAX_BYTES (1 << 20)

/* These append to `patterns`, and on failure append nothing. */
int suppressions_parse(const char *text, size_t length, struct error *err, GPtrArray *patterns);
int suppressions_load(const char *path, struct error *err, GPtrArray *patterns);
/* What the module's __lsan_default_suppressions would return, if it has one. */
int suppressions_of_module(const struct module_file *file, struct error *err, GPtrArray *patterns);

/* A pattern may match any part of the name. `*` is any text, and `^` and `$` are its ends. */
bool suppression_matches(const char *pattern, const char *name);

/* By the function, source file or module. */
bool suppressions_cover(const GPtrArray *patterns, const struct location *location);
bool suppressions_cover_any(const GPtrArray *patterns, const GPtrArray *names);

/* LeakSanitizer's own rules: for any frame, and for the one that called the allocator. */
bool suppressions_built_in_cover(const struct location *location);
bool suppressions_cover_caller(const struct location *location);
