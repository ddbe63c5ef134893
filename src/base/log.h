/* base/log.h: notices and errors, one line each on stderr. Any thread may log, and none
 * waits for the stream unless it asks to; see base/console.h. */
#pragma once
#include <stdbool.h>

/* Prints "heapwatch: " and the text, made printable. */
void log_notice(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

/* Sends lines to `receive` instead, without prefix or newline, as a full-screen view needs.
 * NULL restores stderr. Calls to `receive` never overlap. */
void log_divert(void (*receive)(const char *line, void *context), void *context);

/* Makes this thread wait for its notices, so that they keep their place in what it writes to
 * stdout. Not for one that guards a target. */
void log_keep_order(bool keeps);
