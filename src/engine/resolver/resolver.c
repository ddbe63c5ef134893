#include "engine/resolver/resolver.h"

struct resolver {
	struct resolver_mailbox *mailbox;
	struct resolver_parts parts;
	GHashTable *images; /* struct stack_resolver, by id */
	GThread *thread;
};

static void read_message(struct resolver *resolver, const struct resolver_message *message)
{
	void *id = GUINT_TO_POINTER(message->id);
	struct stack_resolver *stacks = g_hash_table_lookup(resolver->images, id);

	if (message->kind == RESOLVER_BEGIN) {
		g_hash_table_insert(resolver->images, id,
				    stack_resolver_new(&resolver->parts, &message->begin.image,
						       message->begin.process));
	} else if (message->kind == RESOLVER_RECORD) {
		if (stacks)
			stack_resolver_take(stacks, message->record.header);
		else
			g_free(message->record.header);
		resolver->mailbox->record_bytes -= message->record.bytes;
	} else if (message->kind == RESOLVER_CODE) {
		if (stacks)
			stack_resolver_add_code(stacks, message->code);
		g_array_unref(message->code);
	} else if (message->kind == RESOLVER_RESCAN && stacks) {
		stack_resolver_rescan(stacks);
	} else if (message->kind == RESOLVER_POLL && stacks) {
		stack_resolver_poll(stacks);
	} else if (message->kind == RESOLVER_CHECK_PAGES) {
		if (stacks)
			stack_resolver_check_pages(stacks, message->checks);
		else
			g_array_unref(message->checks);
	} else if (message->kind == RESOLVER_RELAY) {
		control_post(resolver->parts.control, message->relayed);
	} else if (message->kind == RESOLVER_END) {
		g_hash_table_remove(resolver->images, id);
	}
}

static void *run(void *argument)
{
	struct resolver *resolver = argument;
	thread_raise_priority();

	for (bool is_stopping = false; !is_stopping;) {
		struct resolver_message *message = g_async_queue_pop(resolver->mailbox->queue);
		is_stopping = message->kind == RESOLVER_STOP;
		read_message(resolver, message);
		message_finish(message, message->answered);
	}
	return NULL;
}

struct resolver *resolver_start(struct resolver_mailbox *mailbox, struct resolver_parts parts)
{
	struct resolver *resolver = NEW(
		struct resolver, mailbox, parts,
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)stack_resolver_free), NULL);
	resolver->thread = g_thread_new("resolver", run, resolver);
	return resolver;
}

void resolver_stop(struct resolver *resolver)
{
	resolver_post(resolver->mailbox, (struct resolver_message){ .kind = RESOLVER_STOP });
	g_thread_join(resolver->thread);
	g_hash_table_unref(resolver->images);
	g_free(resolver);
}
