/* base/log.h: notices and errors, one line each on stderr. Any thread may log, and none
 * waits for the stream; see base/console.h. */
#pragma once

/* Prints "heapwatch: " and the text, made printable. */
void log_notice(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

/* Sends lines to `receive` instead, without prefix or newline, as a full-screen view needs.
 * NULL restores stderr. Calls to `receive` never overlap. */
void log_divert(void (*receive)(const char *line, void *context), void *context);
