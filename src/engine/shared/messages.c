#include "engine/shared/messages.h"

#include <sys/eventfd.h>

static void push_to_drain(struct drain_mailbox *drain, struct drain_message *message)
{
	for (size_t i = 0; i < drain->stream_count; i++)
		message->after[i] = drain->streams[i]->mark(drain->streams[i]);
	g_async_queue_push(drain->queue, message);
}

/* The drain is not woken: it looks often enough whenever there is something to see. */
void drain_post(struct drain_mailbox *drain, struct drain_message message)
{
	push_to_drain(drain, g_memdup2(&message, sizeof(message)));
}

struct drain_message drain_ask(struct drain_mailbox *drain, struct drain_message message)
{
	struct completion answered = { 0 };

	message.answered = &answered;
	push_to_drain(drain, &message);
	eventfd_write(drain->wake_fd, 1);
	completion_wait(&answered);
	message.answered = NULL;
	return message;
}

static void push_to_control(struct control_mailbox *control, struct control_message *message)
{
	if (message->kind == CONTROL_END)
		g_async_queue_push_front(control->queue, message);
	else
		g_async_queue_push(control->queue, message);
	g_main_context_wakeup(control->context);
}

void control_post(struct control_mailbox *control, struct control_message message)
{
	push_to_control(control, g_memdup2(&message, sizeof(message)));
}

struct control_message control_ask(struct control_mailbox *control, struct control_message message)
{
	struct completion answered = { 0 };

	message.answered = &answered;
	push_to_control(control, &message);
	completion_wait(&answered);
	message.answered = NULL;
	return message;
}

void resolver_post(struct resolver_mailbox *resolver, struct resolver_message message)
{
	g_async_queue_push(resolver->queue, g_memdup2(&message, sizeof(message)));
}

void resolver_post_record(struct resolver_mailbox *resolver, uint32_t id,
			  const struct hw_header *record, size_t bytes)
{
	if (record->kind == HW_STACK_CHUNK && resolver->record_bytes > resolver->max_record_bytes)
		return;
	resolver->record_bytes += bytes;
	resolver_post(resolver,
		      (struct resolver_message){ RESOLVER_RECORD, id,
						 .record = { g_memdup2(record, bytes), bytes } });
}

void wait_for_stacks(struct drain_mailbox *drain, struct resolver_mailbox *resolver)
{
	struct completion answered = { 0 };
	struct resolver_message sync = { RESOLVER_SYNC, .answered = &answered };

	drain_ask(drain, (struct drain_message){ .kind = DRAIN_SYNC });
	g_async_queue_push(resolver->queue, &sync);
	completion_wait(&answered);
}

void name_late_stacks(struct drain_mailbox *drain, struct resolver_mailbox *resolver, uint32_t id,
		      struct block_list *list)
{
	if (!list->unnamed)
		return;

	struct drain_message request = { DRAIN_NAME_STACKS, id, .blocks.list = list };
	wait_for_stacks(drain, resolver);
	g_autoptr(GArray) owners = drain_ask(drain, request).blocks.stack_owners;
	for (size_t i = 0; owners && i < list->count; i++)
		list->blocks[i].stack = g_array_index(owners, uint32_t, list->blocks[i].stack);
}

void message_finish(void *message, struct completion *answered)
{
	if (answered)
		completion_signal(answered);
	else
		g_free(message);
}

void mailboxes_open(struct mailboxes *mailboxes, size_t max_record_bytes)
{
	*mailboxes = (struct mailboxes){
		.looker = { g_async_queue_new() },
		.drain = { g_async_queue_new_full(g_free), .wake_fd = eventfd(0, EFD_CLOEXEC) },
		.resolver = { g_async_queue_new_full(g_free), 0, max_record_bytes },
		.control = { g_async_queue_new_full(g_free), g_main_context_new(),
			     g_async_queue_new_full(g_free) },
	};
}

void mailboxes_close(struct mailboxes *mailboxes)
{
	g_async_queue_unref(mailboxes->looker.queue);
	g_async_queue_unref(mailboxes->drain.queue);
	auto_close(&mailboxes->drain.wake_fd);
	g_async_queue_unref(mailboxes->resolver.queue);
	g_async_queue_unref(mailboxes->control.queue);
	g_main_context_unref(mailboxes->control.context);
	g_async_queue_unref(mailboxes->control.images);
}
