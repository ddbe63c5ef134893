/* service/deadlines.h: hangs up on clients that take too long in all. A socket's own timeout would
 * let one stay for ever, a byte at a time. Thread-safe. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

#define DEADLINE_REQUEST_NS (5 * NS_PER_S)
#define DEADLINE_ANSWER_NS (300 * NS_PER_S) /* for the service to have the reply ready */
/* The client has this long for each step, so a long reply is not cut off while it is being read. */
#define DEADLINE_REPLY_NS (30 * NS_PER_S)
#define REPLY_STEP_BYTES (1U << 20)

struct deadlines;

struct deadlines *deadlines_new(void);
void deadlines_free(struct deadlines *deadlines);

/* From now. Clear it before closing the socket. */
void deadlines_set(struct deadlines *deadlines, int fd, uint64_t allowed_ns);
void deadlines_clear(struct deadlines *deadlines, int fd);

/* Call it before each part of a reply is sent. */
void deadlines_advance(struct deadlines *deadlines, int fd, uint64_t sent_bytes, size_t part_bytes);

/* Shuts down each socket that is overdue, which wakes whoever waits for it. */
void deadlines_enforce(struct deadlines *deadlines);

/* Shuts down all of them, and any that is set later. */
void deadlines_expire(struct deadlines *deadlines);
