#include "engine/drain/drain.h"

#include <errno.h>
#include <sys/epoll.h>

/* While records keep coming the drain polls, so that the target pays for no wake-ups. */
#define NAP_MS 4
#define NAPS_BEFORE_IDLE 25
#define IDLE_MS 500

#define RECORDS_PER_TURN 16384
#define MESSAGES_PER_TURN 4096

struct drain {
	struct drain_mailbox *mailbox;
	struct dispatch *dispatch;
	struct drain_message *next_message;
	int epoll_fd;
	bool is_stopping;
	GThread *thread;
};

static bool is_due(const struct drain_mailbox *mailbox, const struct drain_message *message)
{
	for (size_t i = 0; i < mailbox->stream_count; i++) {
		if (!mailbox->streams[i]->has_passed(mailbox->streams[i], &message->after[i]))
			return false;
	}
	return true;
}

/* True if there is more to do at once. */
static bool read_messages(struct drain *drain)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		if (!drain->next_message)
			drain->next_message = g_async_queue_try_pop(drain->mailbox->queue);
		struct drain_message *message = drain->next_message;
		if (!message || !is_due(drain->mailbox, message))
			return false;
		if (!dispatch_message(drain->dispatch, message))
			return true;

		drain->is_stopping |= message->kind == DRAIN_STOP;
		drain->next_message = NULL;
		message_finish(message, message->answered);
	}
	return true;
}

static void rest(struct drain *drain, bool idle)
{
	const struct drain_mailbox *mailbox = drain->mailbox;
	struct epoll_event ready[MOST_STREAMS * HW_MAX_RINGS + 1];
	int timeout_ms = idle ? IDLE_MS : NAP_MS;

	for (size_t i = 0; i < mailbox->stream_count; i++) {
		struct record_stream *stream = mailbox->streams[i];
		__atomic_store_n(stream->sleep, idle ? HW_IDLE : HW_NAPPING, __ATOMIC_SEQ_CST);
		/* A record from just before that store woke nobody. */
		struct stream_mark now = stream->mark(stream);
		if (!stream->has_passed(stream, &now))
			timeout_ms = NAP_MS;
	}
	epoll_wait(drain->epoll_fd, ready, G_N_ELEMENTS(ready), timeout_ms);
	for (size_t i = 0; i < mailbox->stream_count; i++)
		*mailbox->streams[i]->sleep = HW_AWAKE;
}

static void *run(void *argument)
{
	struct drain *drain = argument;
	thread_raise_priority();

	for (unsigned empty_turns = 0; !drain->is_stopping;) {
		uint32_t taken = 0;
		for (size_t i = 0; i < drain->mailbox->stream_count; i++) {
			struct record_stream *stream = drain->mailbox->streams[i];
			taken += stream->read(stream, RECORDS_PER_TURN, dispatch_record,
					      drain->dispatch);
		}
		empty_turns = taken ? 0 : empty_turns + 1;

		if (!read_messages(drain) && taken < RECORDS_PER_TURN && !drain->is_stopping)
			rest(drain, empty_turns > NAPS_BEFORE_IDLE);
	}
	return NULL;
}

static bool wake_on(int epoll_fd, int fd)
{
	/* By edge, or a ring that is merely not empty would end every nap. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int drain_start(struct drain_mailbox *mailbox, struct dispatch_parts parts, struct error *err,
		struct drain **out)
{
	AUTO(close) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	bool ready = wake_on(epoll_fd, mailbox->wake_fd);

	for (size_t i = 0; i < mailbox->stream_count; i++) {
		const struct record_stream *stream = mailbox->streams[i];
		for (uint32_t fd = 0; fd < stream->wake_fd_count; fd++)
			ready = ready && wake_on(epoll_fd, stream->wake_fds[fd]);
	}
	if (!ready)
		return error_errno(err, -errno, "opening the ring");

	struct drain *drain =
		NEW(struct drain, mailbox, dispatch_new(parts), .epoll_fd = MOVE_FD(epoll_fd));
	drain->thread = g_thread_new("drain", run, drain);
	*out = drain;
	return 0;
}

void drain_stop(struct drain *drain)
{
	drain_ask(drain->mailbox, (struct drain_message){ .kind = DRAIN_STOP });
	g_thread_join(drain->thread);
	dispatch_free(drain->dispatch);
	close(drain->epoll_fd);
	g_free(drain);
}
