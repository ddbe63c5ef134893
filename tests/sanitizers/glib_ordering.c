/* Tells TSan the order that GLib's locks, queues and counts give. GLib is not instrumented, and
 * uses futexes directly, so every access under one of its locks would otherwise be reported.
 * sanitizers.mk has the linker wrap each function that a WRAP line names. */
#include <glib.h>
#include <sanitizer/tsan_interface.h>
#include <stdatomic.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, parameters)                                                               \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters

WRAP(void, g_mutex_lock, (GMutex * mutex))
{
	__real_g_mutex_lock(mutex);
	__tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock, (GMutex * mutex))
{
	__tsan_release(mutex);
	__real_g_mutex_unlock(mutex);
}

WRAP(void, g_cond_wait, (GCond * cond, GMutex *mutex))
{
	__tsan_release(mutex);
	__real_g_cond_wait(cond, mutex);
	__tsan_acquire(mutex);
}

WRAP(gboolean, g_cond_wait_until, (GCond * cond, GMutex *mutex, gint64 until))
{
	__tsan_release(mutex);
	gboolean was_signalled = __real_g_cond_wait_until(cond, mutex, until);
	__tsan_acquire(mutex);
	return was_signalled;
}

static void *received(GAsyncQueue *queue, void *item)
{
	if (item)
		__tsan_acquire(queue);
	return item;
}

WRAP(void, g_async_queue_push, (GAsyncQueue * queue, void *item))
{
	__tsan_release(queue);
	__real_g_async_queue_push(queue, item);
}

WRAP(void, g_async_queue_push_front, (GAsyncQueue * queue, void *item))
{
	__tsan_release(queue);
	__real_g_async_queue_push_front(queue, item);
}

WRAP(void *, g_async_queue_pop, (GAsyncQueue * queue))
{
	return received(queue, __real_g_async_queue_pop(queue));
}

WRAP(void *, g_async_queue_try_pop, (GAsyncQueue * queue))
{
	return received(queue, __real_g_async_queue_try_pop(queue));
}

WRAP(void *, g_async_queue_timeout_pop, (GAsyncQueue * queue, guint64 timeout))
{
	return received(queue, __real_g_async_queue_timeout_pop(queue, timeout));
}

static _Thread_local GDestroyNotify clear_box;

static void clear_after_all_users(void *box)
{
	GDestroyNotify clear = clear_box;

	__tsan_acquire(box);
	if (clear)
		clear(box);
}

WRAP(void, g_atomic_rc_box_release_full, (void *box, GDestroyNotify clear))
{
	__tsan_release(box);
	clear_box = clear;
	__real_g_atomic_rc_box_release_full(box, clear_after_all_users);
}

/* A function that another thread's main loop is to call. */
struct call {
	GSourceFunc function;
	void *argument;
	GDestroyNotify destroy;
};

static struct call *call_new(GSourceFunc function, void *argument, GDestroyNotify destroy)
{
	struct call *call = g_memdup2(&(struct call){ function, argument, destroy }, sizeof(*call));
	__tsan_release(call);
	return call;
}

static gboolean call_run(void *data)
{
	__tsan_acquire(data);
	const struct call *call = data;
	return call->function(call->argument);
}

static void call_free(void *data)
{
	__tsan_acquire(data);
	g_autofree struct call *call = data;
	if (call->destroy)
		call->destroy(call->argument);
}

WRAP(void, g_main_context_invoke_full,
     (GMainContext * context, int priority, GSourceFunc function, void *argument,
      GDestroyNotify destroy))
{
	__real_g_main_context_invoke_full(context, priority, call_run,
					  call_new(function, argument, destroy), call_free);
}

WRAP(void, g_main_context_invoke, (GMainContext * context, GSourceFunc function, void *argument))
{
	__wrap_g_main_context_invoke_full(context, G_PRIORITY_DEFAULT, function, argument, NULL);
}

/* All pools share one order, which can hide a race between two of them but cannot invent one. */
static char pools;

/* A pool's owner may read its context back, so each function gets a runner of its own instead. */
static _Atomic GFunc pool_functions[4];

#define POOL_RUNNER(slot)                                                                          \
	static void run_pool_##slot(void *item, void *context)                                     \
	{                                                                                          \
		__tsan_acquire(&pools);                                                            \
		atomic_load (&pool_functions[slot])(item, context);                                \
		__tsan_release(&pools);                                                            \
	}

POOL_RUNNER(0)
POOL_RUNNER(1)
POOL_RUNNER(2)
POOL_RUNNER(3)

static GFunc runner_of(GFunc function)
{
	static const GFunc runners[] = { run_pool_0, run_pool_1, run_pool_2, run_pool_3 };

	for (size_t slot = 0; slot < G_N_ELEMENTS(runners); slot++) {
		GFunc taken = NULL;
		if (atomic_compare_exchange_strong(&pool_functions[slot], &taken, function) ||
		    taken == function)
			return runners[slot];
	}
	g_error("add a POOL_RUNNER");
}

WRAP(GThreadPool *, g_thread_pool_new,
     (GFunc function, void *context, int threads, gboolean exclusive, GError **error))
{
	return __real_g_thread_pool_new(runner_of(function), context, threads, exclusive, error);
}

WRAP(gboolean, g_thread_pool_push, (GThreadPool * pool, void *item, GError **error))
{
	__tsan_release(&pools);
	return __real_g_thread_pool_push(pool, item, error);
}

WRAP(void, g_thread_pool_free, (GThreadPool * pool, gboolean immediate, gboolean wait))
{
	__real_g_thread_pool_free(pool, immediate, wait);
	__tsan_acquire(&pools);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
