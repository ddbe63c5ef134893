#include "service/profiler.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "snapshot/figures.h"

#define MIN_RING_BYTES (1ULL << 20)
#define EXACT_RING_BYTES (64ULL << 20)
#define SAMPLED_RING_BYTES (16ULL << 20)
#define MEMORY_PER_RING_BYTE 8

/* Processes that end together are collected together. */
#define COLLECT_PERIOD_NS (100 * NS_PER_MS)

/* A unit that restarts, or a process that gets another chance, finds the engine still loaded. */
#define LINGER_NS (5 * NS_PER_S)

/* After an exec, the loader has this long to map an allocator. */
#define LOADING_NS NS_PER_S

struct attached_process {
	struct identity identity;
	uint64_t detach_at_ns;
	bool unprobed; /* since an exec */
};

struct profiler {
	struct watch *watch;
	struct profiler_outputs outputs;
	GAsyncQueue *commands;
	int wake_fd;
	int stopping; /* atomic */
	GThread *thread;

	/* The thread's. */
	uint64_t interval_ns;
	uint64_t memory_bytes;
	struct engine_options options;
	struct engine *engine;
	GArray *attached; /* struct attached_process, oldest first, until the last snapshot */
	uint64_t snapshot_at_ns;
	uint64_t collect_at_ns;
	uint64_t unload_at_ns; /* if nothing is attached by then */
};

static void report(const struct profiler *profiler, struct identity identity, enum outcome outcome,
		   const char *why)
{
	profiler->outputs.report(profiler->outputs.context, profiler->watch, identity, outcome,
				 why);
}

static int load_engine(struct profiler *profiler, struct error *err)
{
	const struct watch *watch = profiler->watch;
	uint64_t share = profiler->memory_bytes / MEMORY_PER_RING_BYTE;
	uint64_t affordable = 1ULL << (g_bit_storage(share) - 1);
	uint64_t wanted = watch->mode == MODE_EXACT ? EXACT_RING_BYTES : SAMPLED_RING_BYTES;

	g_free((char *)profiler->options.allocator_file);
	profiler->options = (struct engine_options){
		.coverage = { .collection = mode_collection(watch->mode),
			      .max_size_bytes = UINT64_MAX },
		.ring_bytes = CLAMP(affordable, MIN_RING_BYTES, wanted),
		.max_memory_bytes = profiler->memory_bytes,
		.budget = watch->budget,
		.silent = true,
		.resident = true,
		.no_python = !watch->reads_python,
		.no_touches = !watch->follows_touches,
		.no_look = !watch->inspects,
		.look_interval_ns = INTERVALS_PER_LOOK * profiler->interval_ns,
		.look_pace = profiler->outputs.look_pace,
		.debug.directories = (char **)watch->debug_dirs->pdata,
	};
	coverage_set_sampling(&profiler->options.coverage, watch->sample_bytes);
	int rc = 0;
	if (watch->allocator)
		rc = engine_options_set_allocator(&profiler->options, watch->allocator, err);
	if (rc == 0)
		rc = engine_new(&profiler->options, err, &profiler->engine);
	if (rc < 0)
		return rc;
	engine_start(profiler->engine);
	profiler->snapshot_at_ns = clock_now_ns() + profiler->interval_ns;
	return 0;
}

static void unload_engine(struct profiler *profiler)
{
	engine_free(MOVE(profiler->engine));
	profiler->snapshot_at_ns = profiler->collect_at_ns = NEVER;
	malloc_trim(0);
}

/* The command may have waited, and the pid may be another process's by now. */
static void attach(struct profiler *profiler, struct identity identity)
{
	struct error err;
	int rc = identity_is_running(identity) ? 0 : -ESRCH;

	if (rc == 0 && !profiler->engine)
		rc = load_engine(profiler, &err);
	if (rc == 0)
		rc = identity_is_running(identity)
			     ? engine_add(profiler->engine, identity.pid, &err)
			     : -ESRCH;
	profiler->unload_at_ns = clock_now_ns() + LINGER_NS;
	if (rc == -ESRCH) {
		report(profiler, identity, OUTCOME_GONE, NULL);
	} else if (rc == -ENOBUFS) {
		report(profiler, identity, OUTCOME_NO_MEMORY, NULL);
	} else if (rc < 0) {
		report(profiler, identity, OUTCOME_REFUSED, err.text);
	} else {
		uint64_t for_ns = profiler->watch->profile_for_ns;
		uint64_t detach_at_ns = for_ns ? clock_now_ns() + for_ns : NEVER;
		struct attached_process attached = { identity, detach_at_ns, false };
		g_array_append_val(profiler->attached, attached);
		report(profiler, identity, OUTCOME_ATTACHED, NULL);
	}
}

static struct attached_process *find_attached(const struct profiler *profiler, uint32_t pid)
{
	FOR_EACH(struct attached_process, attached, profiler->attached) {
		if (attached->identity.pid == pid)
			return attached;
	}
	return NULL;
}

static void release(struct profiler *profiler, const struct process_snapshot *process)
{
	const struct attached_process *found = find_attached(profiler, process->pid);
	if (!found)
		return;

	struct attached_process attached = *found;
	g_array_remove_index(profiler->attached,
			     found - (struct attached_process *)profiler->attached->data);
	profiler->unload_at_ns = clock_now_ns() + LINGER_NS;
	if (process->end.reason == END_BUDGET)
		report(profiler, attached.identity, OUTCOME_OVER_BUDGET, NULL);
	else if (process->end.reason != END_DETACHED)
		report(profiler, attached.identity, OUTCOME_GONE, NULL);
	else if (attached.unprobed)
		report(profiler, attached.identity, OUTCOME_REFUSED,
		       "its new program has no probes");
	else
		report(profiler, attached.identity, OUTCOME_DETACHED, NULL);
}

/* A program with no probes would seem to have an empty heap. The next attach tells the cause. */
static void drop_if_unprobed(struct profiler *profiler, const struct process_snapshot *process)
{
	if (strcmp(process->allocator, "none") != 0 ||
	    (uint64_t)process->duration_ns < LOADING_NS || process_has_only_pages(process))
		return;

	struct attached_process *attached = find_attached(profiler, process->pid);
	if (attached) {
		attached->unprobed = true;
		engine_detach(profiler->engine, process->pid);
	}
}

enum snapshot_scope {
	SCOPE_DEPARTED,
	SCOPE_CACHE,   /* running processes too, but not for their captures */
	SCOPE_CAPTURE, /* all, for everyone */
};

static void post_snapshot(struct profiler *profiler, enum snapshot_scope scope)
{
	struct source *source = engine_source(profiler->engine);
	const char *watch = profiler->watch->name;
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;

	if (scope == SCOPE_DEPARTED)
		snapshot = engine_snapshot_departed(profiler->engine);
	else if (source->snapshot(source, &(struct error){ 0 }, &snapshot) < 0)
		return;

	snapshot_cache_post(profiler->outputs.cache, watch, snapshot);
	FOR_EACH_POINTER(struct process_snapshot, process, snapshot->processes) {
		enum end_reason reason = process->end.reason;
		if (reason != END_RUNNING || scope == SCOPE_CAPTURE)
			archive_post(profiler->outputs.archive, watch, process,
				     snapshot->wall_time_ns);
		if (reason == END_RUNNING)
			drop_if_unprobed(profiler, process);
		else if (reason != END_EXEC)
			release(profiler, process);
	}
}

static void finish(struct profiler *profiler)
{
	struct source *source = engine_source(profiler->engine);

	/* A stop or a reload should not wait for a look at each process. */
	engine_skip_looks(profiler->engine);
	source->command(source, SOURCE_STOP);
	while (!source_has_ended(source, -1))
		continue;
	post_snapshot(profiler, SCOPE_DEPARTED);
	unload_engine(profiler);
}

/* False once it has stopped. */
static bool run_command(struct profiler *profiler, const struct profiler_command *command)
{
	switch (command->kind) {
	case PROFILER_SET_LIMITS:
		profiler->interval_ns = command->interval_ns;
		profiler->memory_bytes = command->memory_bytes;
		if (profiler->engine)
			profiler->snapshot_at_ns = MIN(profiler->snapshot_at_ns,
						       clock_now_ns() + command->interval_ns);
		break;
	case PROFILER_ATTACH:
		if (!g_atomic_int_get(&profiler->stopping))
			attach(profiler, command->identity);
		break;
	case PROFILER_DETACH:
		if (profiler->engine && identity_is_running(command->identity))
			engine_detach(profiler->engine, command->identity.pid);
		break;
	case PROFILER_SCAN_LEAKS:
		if (profiler->engine)
			engine_scan_leaks(profiler->engine, command->identity.pid);
		break;
	case PROFILER_REFRESH:
		if (profiler->engine)
			post_snapshot(profiler, SCOPE_CACHE);
		g_async_queue_push(command->served, profiler);
		g_async_queue_unref(command->served);
		break;
	case PROFILER_STOP:
		if (profiler->engine)
			finish(profiler);
		return false;
	}
	return true;
}

/* Returns when more will be due. */
static uint64_t do_what_is_due(struct profiler *profiler)
{
	uint64_t now = clock_now_ns();
	uint64_t next = NEVER;
	eventfd_t departures;

	FOR_EACH(struct attached_process, attached, profiler->attached) {
		if (now >= attached->detach_at_ns) {
			engine_detach(profiler->engine, attached->identity.pid);
			attached->detach_at_ns = NEVER;
		}
		next = MIN(next, attached->detach_at_ns);
	}
	if (eventfd_read(engine_departures_fd(profiler->engine), &departures) == 0)
		profiler->collect_at_ns = MIN(profiler->collect_at_ns, now + COLLECT_PERIOD_NS);

	if (now >= profiler->snapshot_at_ns) {
		post_snapshot(profiler, SCOPE_CAPTURE);
		/* However long snapshots take, they leave time for the rest. */
		profiler->snapshot_at_ns =
			MAX(now + profiler->interval_ns, 2 * clock_now_ns() - now);
	} else if (now >= profiler->collect_at_ns) {
		profiler->collect_at_ns = NEVER;
		post_snapshot(profiler, SCOPE_DEPARTED);
	}
	return MIN(next, MIN(profiler->snapshot_at_ns, profiler->collect_at_ns));
}

static void sleep_until(const struct profiler *profiler, uint64_t until_ns)
{
	struct pollfd fds[] = {
		{ profiler->wake_fd, POLLIN, 0 },
		{ profiler->engine ? engine_departures_fd(profiler->engine) : -1, POLLIN, 0 },
	};
	uint64_t left_ms = clock_ns_until(until_ns) / NS_PER_MS + 1;
	eventfd_t count;

	poll(fds, G_N_ELEMENTS(fds), (int)MIN(left_ms, INT_MAX));
	eventfd_read(profiler->wake_fd, &count);
}

static void *run(void *argument)
{
	struct profiler *profiler = argument;

	for (;;) {
		uint64_t next_ns = profiler->engine ? do_what_is_due(profiler) : NEVER;
		g_autofree struct profiler_command *command =
			g_async_queue_try_pop(profiler->commands);
		if (command && !run_command(profiler, command))
			return NULL;
		if (command)
			continue;
		if (!profiler->engine || profiler->attached->len)
			sleep_until(profiler, next_ns);
		else if (clock_now_ns() < profiler->unload_at_ns)
			sleep_until(profiler, MIN(next_ns, profiler->unload_at_ns));
		else
			unload_engine(profiler);
	}
}

struct profiler *profiler_start(struct watch *watch, const struct profiler_outputs *outputs)
{
	struct profiler *profiler = NEW(
		struct profiler, .watch = watch_ref(watch), .outputs = *outputs,
		.commands = g_async_queue_new(), .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.attached = ARRAY_OF(struct attached_process), .collect_at_ns = NEVER);
	profiler->thread = g_thread_new("profiler", run, profiler);
	return profiler;
}

void profiler_send(struct profiler *profiler, struct profiler_command command)
{
	g_async_queue_push(profiler->commands, g_memdup2(&command, sizeof(command)));
	eventfd_write(profiler->wake_fd, 1);
}

void profiler_stop(struct profiler *profiler)
{
	g_atomic_int_set(&profiler->stopping, true);
	PROFILER_SEND(profiler, PROFILER_STOP);
}

void profiler_free(struct profiler *profiler)
{
	g_thread_join(profiler->thread);
	g_free((char *)profiler->options.allocator_file);
	g_array_unref(profiler->attached);
	g_async_queue_unref(profiler->commands);
	close(profiler->wake_fd);
	watch_unref(profiler->watch);
	g_free(profiler);
}
