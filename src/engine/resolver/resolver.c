#include "engine/resolver/resolver.h"

#include "base/thread.h"
#include "engine/resolver/stack_resolver.h"

enum work_kind {
	WORK_RECORD,
	WORK_CODE,
	WORK_RESCAN,
	WORK_POLL,
	WORK_END,
	WORK_RELAY,
	WORK_SYNC,
	WORK_STOP,
};

struct work {
	enum work_kind kind;
	struct image *image;
	void *data;
	size_t record_bytes;
};

struct resolver {
	struct engine *engine;
	GAsyncQueue *queue;
	size_t queued_bytes; /* atomic */
	size_t max_queued_bytes;
	GThread *thread;
};

static void work_on_image(struct resolver *resolver, const struct work *work)
{
	struct image *image = work->image;
	if (!image->space)
		image->space = address_space_new(resolver->engine, image);

	switch (work->kind) {
	case WORK_RECORD:
		address_space_take(image->space, work->data);
		__atomic_fetch_sub(&resolver->queued_bytes, work->record_bytes, __ATOMIC_RELAXED);
		break;
	case WORK_CODE:
		address_space_add_code(image->space, work->data);
		g_array_unref(work->data);
		break;
	case WORK_RESCAN:
		address_space_rescan(image->space);
		break;
	case WORK_POLL:
		address_space_poll(image->space);
		break;
	default:
		address_space_free(MOVE(image->space));
		process_unref(MOVE(image->process));
		break;
	}
}

static void *run(void *argument)
{
	struct resolver *resolver = argument;
	thread_raise_priority();

	for (;;) {
		g_autofree struct work *work = g_async_queue_pop(resolver->queue);
		if (work->kind == WORK_STOP)
			return NULL;
		if (work->kind == WORK_SYNC) {
			completion_signal(work->data);
		} else if (work->kind == WORK_RELAY) {
			control_tell(resolver->engine->control, work->data);
			g_free(work->data);
		} else {
			work_on_image(resolver, work);
		}
	}
}

static void push(struct resolver *resolver, struct work work)
{
	g_async_queue_push(resolver->queue, g_memdup2(&work, sizeof(work)));
}

struct resolver *resolver_start(struct engine *engine)
{
	struct resolver *resolver = g_new0(struct resolver, 1);
	resolver->engine = engine;
	resolver->queue = g_async_queue_new();
	resolver->max_queued_bytes = engine->memory.shares.waiting_copy_bytes;
	resolver->thread = g_thread_new("resolver", run, resolver);
	return resolver;
}

void resolver_stop(struct resolver *resolver)
{
	push(resolver, (struct work){ .kind = WORK_STOP });
	g_thread_join(resolver->thread);
	g_async_queue_unref(resolver->queue);
	g_free(resolver);
}

void resolver_take(struct resolver *resolver, struct image *image, const struct hw_header *record,
		   size_t bytes)
{
	if (record->kind == HW_STACK_CHUNK &&
	    __atomic_load_n(&resolver->queued_bytes, __ATOMIC_RELAXED) > resolver->max_queued_bytes)
		return;
	__atomic_fetch_add(&resolver->queued_bytes, bytes, __ATOMIC_RELAXED);
	push(resolver, (struct work){ WORK_RECORD, image, g_memdup2(record, bytes), bytes });
}

void resolver_add_code(struct resolver *resolver, struct image *image, GArray *code_ranges)
{
	push(resolver, (struct work){ WORK_CODE, image, g_array_ref(code_ranges), 0 });
}

void resolver_rescan(struct resolver *resolver, struct image *image)
{
	push(resolver, (struct work){ .kind = WORK_RESCAN, .image = image });
}

void resolver_poll(struct resolver *resolver, struct image *image)
{
	push(resolver, (struct work){ .kind = WORK_POLL, .image = image });
}

void resolver_relay(struct resolver *resolver, const struct news *news)
{
	push(resolver, (struct work){ .kind = WORK_RELAY, .data = g_memdup2(news, sizeof(*news)) });
}

void resolver_end(struct resolver *resolver, struct image *image)
{
	push(resolver, (struct work){ .kind = WORK_END, .image = image });
}

void resolver_sync(struct resolver *resolver)
{
	struct completion completion = { 0 };
	push(resolver, (struct work){ .kind = WORK_SYNC, .data = &completion });
	completion_wait(&completion);
}
