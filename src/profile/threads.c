#include "profile/threads.h"

void threads_init(struct threads *threads, struct allowance *allowance)
{
	*threads = (struct threads){ .others.stats.name = "(exited)", .allowance = allowance };
}

static void drop_first(struct threads *threads, GQueue *queue)
{
	g_free(g_queue_pop_head_link(queue)->data);
	threads->allowance->used_bytes -= sizeof(struct profiled_thread);
}

void threads_destroy(struct threads *threads)
{
	while (threads->running.length)
		drop_first(threads, &threads->running);
	while (threads->exited.length)
		drop_first(threads, &threads->exited);
}

struct profiled_thread *threads_add(struct threads *threads, uint32_t tid)
{
	struct profiled_thread *thread = NEW(struct profiled_thread, .stats.tid = tid);

	threads->allowance->used_bytes += sizeof(*thread);
	thread->link.data = thread;
	g_queue_push_tail_link(&threads->running, &thread->link);
	return thread;
}

void threads_retire(struct threads *threads, struct profiled_thread *thread)
{
	g_queue_unlink(&threads->running, &thread->link);
	g_queue_push_tail_link(&threads->exited, &thread->link);
	if (threads->exited.length <= EXITED_THREAD_ROWS)
		return;

	const struct profiled_thread *oldest = g_queue_peek_head(&threads->exited);
	threads->others.stats.allocs += oldest->stats.allocs;
	threads->others.stats.alloc_bytes += oldest->stats.alloc_bytes;
	threads->others.stats.freed_bytes += oldest->stats.freed_bytes;
	drop_first(threads, &threads->exited);
}

static void report_queue(const GQueue *queue, GArray *out)
{
	for (const GList *link = queue->head; link; link = link->next)
		g_array_append_val(out, ((const struct profiled_thread *)link->data)->stats);
}

void threads_report(const struct threads *threads, GArray *out)
{
	report_queue(&threads->running, out);
	report_queue(&threads->exited, out);
	if (threads->others.stats.allocs || threads->others.stats.freed_bytes)
		g_array_append_val(out, threads->others.stats);
}
