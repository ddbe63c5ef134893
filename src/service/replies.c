#include "service/replies.h"

#include <glib.h>
#include <malloc.h>
#include <poll.h>
#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/gzip.h"

#define MEMORY_PER_UNREAD_BYTE 16
#define HANGUP_CHECK_US (100 * G_TIME_SPAN_MILLISECOND)

struct replies {
	GMutex lock;
	GCond changed;
	GQueue waiting; /* struct reply_body, not begun yet; oldest first */
	bool is_writing;
	uint64_t unread_bytes;
	uint64_t max_unread_bytes;
};

struct reply_body {
	struct replies *replies;
	char *key;
	unsigned users;
	bool is_done;
	struct reply_head head;
	GByteArray *packed;
};

struct reply {
	struct reply_body *body;
	z_stream stream;
};

struct replies *replies_new(void)
{
	return g_new0(struct replies, 1);
}

void replies_set_memory_cap(struct replies *replies, uint64_t max_memory_bytes)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&replies->lock);
	replies->max_unread_bytes = max_memory_bytes / MEMORY_PER_UNREAD_BYTE;
}

static struct reply_body *body_new(struct replies *replies, const char *key)
{
	return NEW(struct reply_body, replies, g_strdup(key), 1, .packed = g_byte_array_new());
}

static void body_leave(struct reply_body *body)
{
	struct replies *replies = body->replies;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&replies->lock);
	if (--body->users)
		return;

	g_queue_remove(&replies->waiting, body);
	replies->unread_bytes -= body->packed->len;
	g_cond_broadcast(&replies->changed);
	g_byte_array_unref(body->packed);
	g_free(body->key);
	g_free(body);
}

static void keep_packed(const void *packed, size_t length, void *array)
{
	g_byte_array_append(array, packed, length);
}

struct byte_counter {
	FILE *gzip;
	uint64_t bytes;
};

static ssize_t count(void *cookie, const char *bytes, size_t length)
{
	struct byte_counter *counter = cookie;

	counter->bytes += length;
	return (ssize_t)fwrite(bytes, 1, length, counter->gzip);
}

static void body_write(struct reply_body *body, reply_writer_fn *writer, const void *context)
{
	struct byte_counter counter = { gzip_open(keep_packed, body->packed), 0 };
	FILE *out = fopencookie(&counter, "w", (cookie_io_functions_t){ .write = count });

	body->head = writer(context, out);
	fclose(out);
	fclose(counter.gzip);
	body->head.body_bytes = counter.bytes;

	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&body->replies->lock);
	body->replies->unread_bytes += body->packed->len;
	body->is_done = true;
}

static struct reply *reply_of(struct reply_body *body)
{
	struct reply *reply = NEW(struct reply, body,
				  { .next_in = body->packed->data, .avail_in = body->packed->len });
	if (inflateInit2(&reply->stream, GZIP_WINDOW_BITS) != Z_OK)
		g_error("out of memory");
	return reply;
}

struct reply *reply_make(struct replies *replies, reply_writer_fn *writer, const void *context)
{
	struct reply_body *body = body_new(replies, NULL);

	body_write(body, writer, context);
	return reply_of(body);
}

/* The lock is held. */
static struct reply_body *join(struct replies *replies, const char *key)
{
	for (GList *link = replies->waiting.head; link; link = link->next) {
		struct reply_body *body = link->data;
		if (strcmp(body->key, key) == 0) {
			body->users++;
			return body;
		}
	}
	g_queue_push_tail(&replies->waiting, body_new(replies, key));
	return g_queue_peek_tail(&replies->waiting);
}

static bool may_begin(struct replies *replies, const struct reply_body *body)
{
	return !replies->is_writing && replies->unread_bytes <= replies->max_unread_bytes &&
	       g_queue_peek_head(&replies->waiting) == body;
}

static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0;
}

struct reply *reply_await(struct replies *replies, const char *key, int client_fd,
			  reply_writer_fn *writer, const void *context)
{
	g_mutex_lock(&replies->lock);
	struct reply_body *body = join(replies, key);

	while (!body->is_done && !has_hung_up(client_fd)) {
		if (!may_begin(replies, body)) {
			g_cond_wait_until(&replies->changed, &replies->lock,
					  g_get_monotonic_time() + HANGUP_CHECK_US);
			continue;
		}
		g_queue_pop_head(&replies->waiting);
		replies->is_writing = true;
		g_mutex_unlock(&replies->lock);
		body_write(body, writer, context);
		/* The next may be written on a thread with another of malloc's arenas. */
		malloc_trim(0);
		g_mutex_lock(&replies->lock);
		replies->is_writing = false;
		g_cond_broadcast(&replies->changed);
	}
	bool is_done = body->is_done;
	g_mutex_unlock(&replies->lock);

	if (is_done)
		return reply_of(body);
	body_leave(body);
	return NULL;
}

struct reply_head reply_head(const struct reply *reply)
{
	return reply->body->head;
}

size_t reply_read(struct reply *reply, char *buffer, size_t size)
{
	reply->stream.next_out = (uint8_t *)buffer;
	reply->stream.avail_out = size;
	inflate(&reply->stream, Z_NO_FLUSH);
	return size - reply->stream.avail_out;
}

void reply_free(struct reply *reply)
{
	inflateEnd(&reply->stream);
	body_leave(reply->body);
	g_free(reply);
}
