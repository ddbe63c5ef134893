/* service/replies.h: the bodies of answers, from when they are made until clients have read them.
 *
 * A body is kept compressed, so a slow client holds neither its whole text nor a snapshot. Reports
 * are made one at a time, once for all who are waiting for the same, and only while those that are
 * still unread are within their share of memory. Thread-safe. */
#pragma once
#include <stdint.h>
#include <stdio.h>

#include "base/cleanup.h"

struct replies;

struct replies *replies_new(void); /* release it with g_free, after every reply */
void replies_set_memory_cap(struct replies *replies, uint64_t max_memory_bytes);

struct reply_head {
	int status; /* in the terms of whoever wrote it */
	const char *content_type;
	uint64_t body_bytes;
};

/* Writes a body, and gives its head but for the length. */
typedef struct reply_head reply_writer_fn(const void *context, FILE *out);

/* One client's place in a body. */
struct reply;

/* For a short answer, which never waits. */
struct reply *reply_make(struct replies *replies, reply_writer_fn *writer, const void *context);

/* For a report. Callers with equal keys may get one body, begun after each of them called.
 * NULL if the client's socket is shut down first. */
struct reply *reply_await(struct replies *replies, const char *key, int client_fd,
			  reply_writer_fn *writer, const void *context);

struct reply_head reply_head(const struct reply *reply);
size_t reply_read(struct reply *reply, char *buffer, size_t size); /* 0 at the end */
void reply_free(struct reply *reply);
DEFINE_AUTO(struct reply, reply_free)
