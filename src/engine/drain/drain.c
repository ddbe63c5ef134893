#include "engine/drain/drain.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "heapwatch.skel.h"

/* While records keep coming the drain polls, so that the target pays for no wake-ups. */
#define NAP_MS 4
#define NAPS_BEFORE_IDLE 25
#define IDLE_MS 500

#define RECORDS_PER_TURN 16384
#define JOBS_PER_TURN 4096

struct job {
	drain_job_fn *run;
	void *argument;
	struct rings_mark after;
	struct completion *completion;
};

struct drain {
	struct rings *rings;
	record_fn *on_record;
	void *context;
	volatile uint32_t *sleep; /* enum hw_sleep */

	GAsyncQueue *jobs;
	struct job *next_job;
	int wake_fd;
	int epoll_fd;
	bool stopping;
	GThread *thread;
};

/* True if there is more to do at once. */
static bool run_jobs(struct drain *drain)
{
	for (int i = 0; i < JOBS_PER_TURN; i++) {
		if (!drain->next_job)
			drain->next_job = g_async_queue_try_pop(drain->jobs);
		struct job *job = drain->next_job;
		if (!job || !rings_have_passed(drain->rings, &job->after))
			return false;
		if (job->run && !job->run(job->argument))
			return true;

		if (job->completion)
			completion_signal(job->completion);
		g_free(MOVE(drain->next_job));
	}
	return true;
}

static void rest(struct drain *drain, bool idle)
{
	struct epoll_event ready[HW_MAX_RINGS + 1];

	__atomic_store_n(drain->sleep, idle ? HW_IDLE : HW_NAPPING, __ATOMIC_SEQ_CST);
	/* A record from just before that store woke nobody. */
	struct rings_mark now = rings_mark(drain->rings);
	idle = idle && rings_have_passed(drain->rings, &now);
	epoll_wait(drain->epoll_fd, ready, G_N_ELEMENTS(ready), idle ? IDLE_MS : NAP_MS);
	*drain->sleep = HW_AWAKE;
}

static void *run(void *argument)
{
	struct drain *drain = argument;
	thread_raise_priority();

	for (unsigned empty_turns = 0; !drain->stopping;) {
		uint32_t taken = rings_read(drain->rings, RECORDS_PER_TURN, drain->on_record,
					    drain->context);
		empty_turns = taken ? 0 : empty_turns + 1;

		if (!run_jobs(drain) && taken < RECORDS_PER_TURN && !drain->stopping)
			rest(drain, empty_turns > NAPS_BEFORE_IDLE);
	}
	return NULL;
}

static void free_drain(struct drain *drain)
{
	if (drain->rings)
		rings_free(drain->rings);
	auto_close(&drain->wake_fd);
	auto_close(&drain->epoll_fd);
	g_async_queue_unref(drain->jobs);
	g_free(drain);
}
DEFINE_AUTO(struct drain, free_drain)

static int wake_on(const struct drain *drain, int fd)
{
	/* By edge, or a ring that is merely not empty would end every nap. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	return epoll_ctl(drain->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int drain_start(struct ebpf *ebpf, record_fn *on_record, void *context, struct error *err,
		struct drain **out)
{
	AUTO(free_drain) struct drain *drain = g_new(struct drain, 1);

	*drain = (struct drain){
		.rings = rings_map(ebpf->ring_fds, ebpf->ring_count, ebpf->bpf->rodata->ring_bytes),
		.on_record = on_record,
		.context = context,
		.sleep = &ebpf->bpf->bss->drain_sleep,
		.jobs = g_async_queue_new(),
		.wake_fd = eventfd(0, EFD_CLOEXEC),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
	};
	bool ready = drain->rings && wake_on(drain, drain->wake_fd) == 0;
	for (uint32_t i = 0; i < ebpf->ring_count; i++)
		ready = ready && wake_on(drain, ebpf->ring_fds[i]) == 0;
	if (!ready)
		return error_errno(err, -errno, "opening the ring");

	drain->thread = g_thread_new("drain", run, drain);
	*out = MOVE(drain);
	return 0;
}

static void add_job(struct drain *drain, struct job job)
{
	job.after = rings_mark(drain->rings);
	g_async_queue_push(drain->jobs, g_memdup2(&job, sizeof(job)));
}

void drain_post(struct drain *drain, drain_job_fn *job, void *argument)
{
	add_job(drain, (struct job){ .run = job, .argument = argument });
}

void drain_call(struct drain *drain, drain_job_fn *job, void *argument)
{
	struct completion completion = { 0 };
	add_job(drain, (struct job){ .run = job, .argument = argument, .completion = &completion });
	eventfd_write(drain->wake_fd, 1);
	completion_wait(&completion);
}

static bool stop(void *argument)
{
	((struct drain *)argument)->stopping = true;
	return true;
}

void drain_stop(struct drain *drain)
{
	drain_call(drain, stop, drain);
	g_thread_join(drain->thread);
	free_drain(drain);
}
