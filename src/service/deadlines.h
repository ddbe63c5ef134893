/* service/deadlines.h: hangs up on clients that take too long in all. A socket's own timeout would
 * let one stay for ever, a byte at a time. Thread-safe. */
#pragma once
#include <stdint.h>

#include "base/clock.h"

#define DEADLINE_REQUEST_NS (5 * NS_PER_S)
#define DEADLINE_REPLY_NS (30 * NS_PER_S)

struct deadlines;

struct deadlines *deadlines_new(void);
void deadlines_free(struct deadlines *deadlines);

/* From now. Clear it before closing the socket. */
void deadlines_set(struct deadlines *deadlines, int fd, uint64_t allowed_ns);
void deadlines_clear(struct deadlines *deadlines, int fd);

/* Shuts down each socket that is overdue, which wakes whoever waits for it. */
void deadlines_enforce(struct deadlines *deadlines);

/* Shuts down all of them, and any that is set later. */
void deadlines_expire(struct deadlines *deadlines);
