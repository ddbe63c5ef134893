#include "service/inspector.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "look/look_snapshot.h"
#include "proc/files.h"

/* The engines' rings and tables, which are not in the service's own anonymous memory. */
#define MEMORY_PER_KERNEL_BYTE 4

struct inspector {
	struct look_pace *pace;
	struct inspector_calls calls;
	int wake_fd;
	_Atomic bool is_stopping;
	GThread *thread;
};

/* Half of what is not in use, since profiles may grow meanwhile. */
static uint64_t spare_bytes(uint64_t max_memory_bytes)
{
	uint64_t room_bytes = max_memory_bytes - max_memory_bytes / MEMORY_PER_KERNEL_BYTE;
	uint64_t used_bytes = room_bytes;

	proc_stat_anonymous_bytes(getpid(), &used_bytes);
	return (room_bytes - MIN(used_bytes, room_bytes)) / 2;
}

static int look(const struct inspector *inspector, struct inspector_job *job)
{
	uint32_t pid = job->identity.pid;
	struct error *err = &job->failure;
	AUTO(process_unref) struct process *process = NULL;
	int rc = process_open(pid, err, &process);
	if (rc < 0)
		return rc;

	struct debug_search debug = { .directories = (char **)job->watch->debug_dirs->pdata };
	struct look_options options = { .max_memory_bytes = spare_bytes(job->max_memory_bytes),
					.debug = &debug,
					.meter = &job->meter,
					.wants_no_types = job->decides };
	AUTO(look_unref) struct look *look = NULL;
	job->began_ns = clock_now_ns();
	job->program = proc_program_mark(pid);
	rc = look_paced(inspector->pace, process, &options, err, &look);
	if (rc < 0)
		return rc;

	struct proc_stat now;
	AUTO(process_snapshot_unref) struct process_snapshot *who = look_snapshot_of(process);
	if (!proc_stat_read(pid, &now) || now.identity.start_ticks != job->identity.start_ticks ||
	    who->memory.anon_bytes == NOT_MEASURED || proc_program_mark(pid) != job->program)
		return error_set(err, -ESRCH, "the program has ended");
	job->who = MOVE(who);
	job->look = MOVE(look);
	return 0;
}

static bool take_look(const struct inspector *inspector)
{
	const struct inspector_calls *calls = &inspector->calls;
	struct inspector_job job = { 0 };

	if (inspector->is_stopping || !calls->choose(calls->context, &job))
		return false;
	job.failure.code = look(inspector, &job);
	calls->answer(calls->context, &job);
	process_snapshot_unref(job.who);
	look_unref(job.look);
	watch_unref(job.watch);
	return true;
}

static void *run(void *argument)
{
	const struct inspector *inspector = argument;

	for (eventfd_t count; !inspector->is_stopping;) {
		eventfd_read(inspector->wake_fd, &count);
		while (take_look(inspector))
			continue;
	}
	return NULL;
}

struct inspector *inspector_start(struct look_pace *pace, struct inspector_calls calls)
{
	struct inspector *inspector =
		NEW(struct inspector, pace, calls, .wake_fd = eventfd(0, EFD_CLOEXEC));
	inspector->thread = g_thread_new("inspector", run, inspector);
	return inspector;
}

void inspector_wake(struct inspector *inspector)
{
	eventfd_write(inspector->wake_fd, 1);
}

void inspector_stop(struct inspector *inspector)
{
	inspector->is_stopping = true;
	inspector_wake(inspector);
	g_thread_join(inspector->thread);
	close(inspector->wake_fd);
	g_free(inspector);
}
