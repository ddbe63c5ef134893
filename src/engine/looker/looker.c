#include "engine/looker/looker.h"

#include "look/pace.h"

/* A block that was allocated since the list was made passes for an older one. */
#define LIST_FRESH_NS (5 * NS_PER_S)

/* A look needs about 48 bytes a block, and few heaps have blocks of under 16. */
#define NEEDED_PER_ANONYMOUS_BYTE 3

struct looker {
	struct looker_mailbox *mailbox;
	struct looker_parts parts;
	GThread *thread;
};

/* A list that was asked for holds on to stacks, so this is due even if the job is cancelled. */
static void fetch_tracked(const struct looker_parts *parts, struct look_job *job)
{
	struct block_list *list = &job->tracked;

	if (job->source == TRACKED_POSTED)
		drain_ask(parts->drain, (struct drain_message){ .kind = DRAIN_SYNC });
	else if ((job->source == TRACKED_IN_DRAIN ||
		  (job->source == TRACKED_ALL_ALONG && !job->is_last)) &&
		 !job->meter.is_cancelled)
		drain_ask(parts->drain, (struct drain_message){ DRAIN_LIST_TRACKED, job->id,
								.blocks.list = list });
	name_late_stacks(parts->drain, parts->resolver, job->id, list);
}

static bool tracks_every_block(const struct looker_parts *parts, const struct look_job *job)
{
	const struct block_list *list = &job->tracked;

	return coverage_is_whole(&parts->options->coverage) && !list->lost_events &&
	       !list->was_ever_blind && !list->left_out &&
	       (job->source != TRACKED_POSTED || job->began_ns - job->posted_ns < LIST_FRESH_NS);
}

/* Once the program is gone, a read gives nothing. Until then this one fails, or gives a byte. */
static bool image_is_over(const struct look_job *job)
{
	char byte;
	return job->memory_fd >= 0 && pread(job->memory_fd, &byte, 1, 0) == 0;
}

static int look(const struct looker_parts *parts, struct look_job *job)
{
	struct process_status status;

	if (job->meter.is_cancelled)
		return error_set(&job->failure, -ECANCELED, "the look was cancelled");
	if (image_is_over(job) || !process_status(job->process, &status))
		return error_set(&job->failure, -ESRCH, "the program has ended");

	job->began_ns = clock_now_ns();
	struct look_options options = {
		.max_memory_bytes = memory_use_begin_look(parts->memory, NEEDED_PER_ANONYMOUS_BYTE *
										 status.anon_bytes),
		.debug = &parts->options->debug,
		.meter = &job->meter,
		.tracked = job->tracked.stacks ? &job->tracked : NULL,
		.tracks_every_block = tracks_every_block(parts, job),
		.tracks_pools = job->tracks_pools,
		.kinds = &job->kinds,
	};
	AUTO(look_unref) struct look *look = NULL;
	int rc =
		look_paced(parts->options->look_pace, job->process, &options, &job->failure, &look);
	memory_use_end_look(parts->memory);
	/* A process that is exiting makes reads fail in several ways. */
	if (image_is_over(job) || (rc < 0 && !process_status(job->process, &status)))
		return error_set(&job->failure, -ESRCH, "the program has ended");
	if (rc < 0)
		return rc;

	for (guint i = 0; job->source == TRACKED_ALL_ALONG && i < look->holdings->len; i++)
		look_holding(look, i)->older_blocks = look_holding(look, i)->older_bytes = 0;
	job->look = MOVE(look);
	return 0;
}

static int finish_stopped(struct look_job *job)
{
	AUTO(stopped_look_free) struct stopped_look *stopped = MOVE(job->stopped);

	if (job->meter.is_cancelled)
		return error_set(&job->failure, -ECANCELED, "the look was cancelled");
	return stopped_look_finish(MOVE(stopped), process_pid(job->process), &job->meter,
				   &job->kinds, &job->failure, &job->look);
}

/* A last look may begin well after its list was made. */
static void post_kinds(const struct looker_parts *parts, struct look_job *job)
{
	AUTO(kind_count_unref) struct kind_count *count = MOVE(job->kinds.count);

	if (!count || !job->look || job->meter.is_cancelled)
		return;
	if (job->source != TRACKED_IN_STOP)
		count->took_ns = clock_now_ns() - job->began_ns;
	if (job->source == TRACKED_POSTED)
		count->time_ns += job->began_ns - job->posted_ns;
	drain_post(parts->drain,
		   (struct drain_message){ DRAIN_KINDS, job->id, .kinds = MOVE(count) });
}

static void *run(void *argument)
{
	struct looker *looker = argument;
	const struct looker_parts *parts = &looker->parts;

	for (void *item; (item = g_async_queue_pop(looker->mailbox->queue)) != looker;) {
		AUTO(look_job_unref) struct look_job *job = item;
		uint64_t waiting_bytes = job->stopped ? job->stopped->bytes : 0;

		fetch_tracked(parts, job);
		job->failure.code = job->stopped ? finish_stopped(job) : look(parts, job);
		post_kinds(parts, job);
		waiting_bytes += block_list_bytes(&job->tracked);
		block_list_clear(&job->tracked);
		parts->memory->waiting_bytes -= waiting_bytes;
		job->is_done = true;
		control_post(parts->control, (struct control_message){ .kind = CONTROL_LOOKED });
	}
	return NULL;
}

struct looker *looker_start(struct looker_mailbox *mailbox, struct looker_parts parts)
{
	struct looker *looker = NEW(struct looker, mailbox, parts, NULL);
	looker->thread = g_thread_new("looker", run, looker);
	return looker;
}

void looker_stop(struct looker *looker)
{
	g_async_queue_push(looker->mailbox->queue, looker);
	g_thread_join(looker->thread);
	g_free(looker);
}
