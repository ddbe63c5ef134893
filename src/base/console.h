/* base/console.h: standard output and error, each written by a thread of its own.
 *
 * A terminal after Ctrl-S, or a pipe that nobody reads, blocks its writer for any length of time.
 * That must never be a thread that has a target to let go or a file to save. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONSOLE_MAX_WAITING_BYTES (4 << 20)

/* Long enough for a stream that flows, so that the two streams keep their order on a terminal. */
#define CONSOLE_PATIENCE_MS 1000

/* `fd` is 1 or 2. Copies the text and never waits. False if it was left out because
 * CONSOLE_MAX_WAITING_BYTES are waiting already. */
bool console_print(int fd, const char *text, size_t length);

/* True once all that was printed has been written, or has failed. */
bool console_wait(int fd, unsigned timeout_ms);

/* True while text waits for a reader that takes no more. A writer that is merely late is no lag. */
bool console_lags(int fd);

/* Waits for all that was printed, unless it lags, so that the two streams keep their order. */
void console_settle(int fd);

/* Of the first write that failed: a negative errno, or 0. */
int console_error(int fd);
