#include "base/console.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

struct console_stream {
	int fd;
	GMutex lock; /* of the rest */
	GCond changed;
	GThread *writer;
	GQueue texts; /* GBytes; the first is being written */
	size_t waiting_bytes;
	int error;
};

static struct console_stream streams[] = {
	[STDOUT_FILENO] = { .fd = STDOUT_FILENO },
	[STDERR_FILENO] = { .fd = STDERR_FILENO },
};

static int write_whole(int fd, const char *text, size_t length)
{
	while (length) {
		ssize_t written = write(fd, text, length);
		/* A launched command shares the stream, and may have made it non-blocking. */
		if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
			continue;
		}
		if (written < 0)
			return -errno;
		text += written;
		length -= written;
	}
	return 0;
}

static void *run(void *argument)
{
	struct console_stream *stream = argument;

	g_mutex_lock(&stream->lock);
	for (;;) {
		while (!stream->texts.length)
			g_cond_wait(&stream->changed, &stream->lock);
		size_t length;
		const char *text = g_bytes_get_data(g_queue_peek_head(&stream->texts), &length);

		g_mutex_unlock(&stream->lock);
		int rc = write_whole(stream->fd, text, length);
		g_mutex_lock(&stream->lock);

		g_bytes_unref(g_queue_pop_head(&stream->texts));
		stream->waiting_bytes -= length;
		stream->error = stream->error ?: rc;
		g_cond_broadcast(&stream->changed);
	}
	return NULL;
}

/* It takes no signal. With SIGTTOU blocked, `stty tostop` cannot suspend heapwatch either. */
static GThread *start_writer(struct console_stream *stream)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	GThread *writer = g_thread_new("console", run, stream);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return writer;
}

bool console_print(int fd, const char *text, size_t length)
{
	struct console_stream *stream = &streams[fd];
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&stream->lock);

	if (stream->waiting_bytes >= CONSOLE_MAX_WAITING_BYTES)
		return false;
	stream->writer = stream->writer ?: start_writer(stream);
	g_queue_push_tail(&stream->texts, g_bytes_new(text, length));
	stream->waiting_bytes += length;
	g_cond_broadcast(&stream->changed);
	return true;
}

bool console_wait(int fd, unsigned timeout_ms)
{
	struct console_stream *stream = &streams[fd];
	int64_t until_us = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&stream->lock);

	while (stream->texts.length && g_cond_wait_until(&stream->changed, &stream->lock, until_us))
		continue;
	return !stream->texts.length;
}

bool console_lags(int fd)
{
	return !console_wait(fd, 0) && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) == 0;
}

void console_settle(int fd)
{
	while (!console_wait(fd, CONSOLE_PATIENCE_MS) && !console_lags(fd))
		continue;
}

int console_error(int fd)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&streams[fd].lock);
	return streams[fd].error;
}
