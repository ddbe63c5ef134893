#include "ptrace/tracer.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <unistd.h>

#include "base/collections.h"
#include "ptrace/tracee.h"

#define IDLE_EVERY_US 4000
#define MEANWHILE_EVERY_US 20000

struct tracer_job {
	tracer_job_fn *run;
	void *argument;
	bool is_last;
};

struct tracer {
	GThread *thread;
	pid_t tid;
	GAsyncQueue *jobs, *done;
	bool (*idle)(void *context);
	void *context;
};

static void *run(void *argument)
{
	struct tracer *tracer = argument;
	tracer->tid = gettid();

	for (;;) {
		struct tracer_job *job = g_async_queue_timeout_pop(tracer->jobs, IDLE_EVERY_US);
		if (job)
			job->run(job->argument);
		if (job ? job->is_last : !tracer->idle(tracer->context))
			return NULL;
		if (job)
			g_async_queue_push(tracer->done, job);
	}
}

static void tracer_free(struct tracer *tracer)
{
	g_async_queue_unref(tracer->jobs);
	g_async_queue_unref(tracer->done);
	g_free(tracer);
}

int tracer_start(bool (*idle)(void *context), void *context, struct error *err, struct tracer **out)
{
	struct tracer *tracer = NEW(struct tracer, .jobs = g_async_queue_new(),
				    .done = g_async_queue_new(), .idle = idle, .context = context);

	tracer->thread = g_thread_try_new("tracer", run, tracer, NULL);
	if (!tracer->thread) {
		tracer_free(tracer);
		return error_set(err, -ENOMEM,
				 "heapwatch cannot start a thread; raise its limit on tasks");
	}
	*out = tracer;
	return 0;
}

void tracer_call(struct tracer *tracer, tracer_job_fn *job, tracer_job_fn *meanwhile,
		 void *argument)
{
	struct tracer_job call = { job, argument, false };

	g_async_queue_push(tracer->jobs, &call);
	while (!g_async_queue_timeout_pop(tracer->done, MEANWHILE_EVERY_US)) {
		if (meanwhile)
			meanwhile(argument);
	}
}

void tracer_finish(struct tracer *tracer, tracer_job_fn *job, void *argument)
{
	struct tracer_job call = { job, argument, true };

	g_async_queue_push(tracer->jobs, &call);
	g_thread_join(tracer->thread);
	/* A thread can be joined a moment before the kernel lets its tracees go. */
	for (unsigned round = 0; tgkill(getpid(), tracer->tid, 0) == 0; round++)
		tracee_pause(round);
	tracer_free(tracer);
}
