#include "engine/shared/look_job.h"

#include "base/clock.h"

struct look_job *look_job_new(uint32_t id, struct process *process, enum tracked_source source)
{
	struct look_job *job = g_atomic_rc_box_new0(struct look_job);

	job->id = id;
	job->process = process_ref(process);
	job->memory_fd = -1;
	job->source = source;
	job->posted_ns = clock_now_ns();
	return job;
}

static void clear_job(void *data)
{
	struct look_job *job = data;

	process_unref(job->process);
	auto_close(&job->memory_fd);
	block_list_clear(&job->tracked);
	g_clear_pointer(&job->stopped, stopped_look_free);
	root_marks_clear(&job->kinds.marks);
	look_unref(job->look);
}

void look_job_unref(struct look_job *job)
{
	g_atomic_rc_box_release_full(job, clear_job);
}

void looker_post(struct looker_mailbox *looker, struct look_job *job)
{
	g_async_queue_push(looker->queue, g_atomic_rc_box_acquire(job));
}
