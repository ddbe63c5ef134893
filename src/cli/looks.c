#include "cli/looks.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/progress.h"
#include "cli/targets.h"
#include "core/core_file.h"
#include "look/look_at.h"
#include "look/look_snapshot.h"
#include "proc/files.h"
#include "profile/look_series.h"

struct looked_process {
	struct process *process;
	bool is_named;	  /* by -p */
	uint64_t program; /* see proc_program_mark */
	struct look_series *series;
	struct process_snapshot *latest; /* or NULL */
};

struct looks {
	struct source source;
	const struct options *options;
	GArray *processes; /* struct looked_process */
	struct memory_meter meter;
	_Atomic bool judges_next;
	bool has_left_out;
	uint64_t began_ns;
	uint64_t last_began_ns;
	uint64_t last_ended_ns;
};

/* What follows the reading is not measured. */
static double share_read(void *context)
{
	const struct memory_meter *meter = context;
	return MIN(0.9 * (double)meter->read_bytes / (double)MAX(meter->expected_bytes, 1), 0.95);
}

static struct look_options look_options_of(const struct options *options,
					   struct memory_meter *meter)
{
	return (struct look_options){ options->engine.max_memory_bytes, &options->engine.debug,
				      meter, .peeks = options->peeks };
}

/* NULL under --top. */
static struct progress *show_progress(const struct options *options, struct memory_meter *meter,
				      const char *what)
{
	meter->read_bytes = 0;
	if (options->top)
		return NULL;

	struct progress *progress = progress_begin("looking at %s", what);
	progress_follow(progress, share_read, meter);
	return progress;
}

static uint64_t program_of(struct process *process)
{
	return proc_program_mark(process_live_tid(process));
}

static bool has_left(const struct looked_process *looked)
{
	return looked->latest && looked->latest->end.reason != END_RUNNING;
}

static void mark_end(struct looked_process *looked)
{
	struct process_snapshot *ended = process_snapshot_derive(looked->latest);

	ended->end.reason = process_live_tid(looked->process) ? END_EXEC : END_EXITED;
	process_snapshot_unref(looked->latest);
	looked->latest = ended;
}

static int look_again(struct looks *looks, struct looked_process *looked, bool judges,
		      struct error *err)
{
	g_autofree char *what = g_strdup_printf("process %u", process_pid(looked->process));
	AUTO(progress_end)
	struct progress *progress = show_progress(looks->options, &looks->meter, what);
	struct look_options options = look_options_of(looks->options, &looks->meter);
	AUTO(process_snapshot_unref)
	struct process_snapshot *next = look_snapshot_of(looked->process);
	uint64_t time_ns = clock_now_ns() - looks->began_ns;
	struct look *look;

	options.accepts_part = !looked->latest;
	if (program_of(looked->process) != looked->program)
		return error_set(err, -ESRCH, "it has ended, or called exec");
	int rc =
		(judges ? look_at_stopped : look_at_running)(looked->process, &options, err, &look);
	if (rc < 0)
		return rc;

	look->time_ns = time_ns;
	look_series_add(looked->series, look);
	look_snapshot_fill(next, look);
	process_snapshot_unref(looked->latest);
	looked->latest = MOVE(next);
	if (program_of(looked->process) != looked->program)
		mark_end(looked);
	return 0;
}

static int explain(const struct looked_process *looked, int rc, struct error *err)
{
	struct error cause = *err;
	bool is_refused = rc == -EACCES || rc == -EPERM;

	return error_set(err, rc, "cannot inspect process %u: %s%s", process_pid(looked->process),
			 cause.text,
			 is_refused ? "; run it with sudo, or as the process's user where "
				      "kernel.yama.ptrace_scope is 0"
				    : "");
}

static void leave_out(struct looks *looks, int rc, const struct error *err)
{
	if (rc != -ESRCH)
		log_notice("left out: %s", err->text);
	looks->has_left_out |= rc != -ESRCH;
}

bool looks_left_out_any(const struct looks *looks)
{
	return looks->has_left_out;
}

/* Fails only for a process that is named and has had no look, or if none has had one. */
static int look_at_all(struct looks *looks, bool judges, struct error *err)
{
	guint seen = 0, running = 0;

	for (guint i = 0; i < looks->processes->len; i++) {
		struct looked_process *looked =
			&g_array_index(looks->processes, struct looked_process, i);
		int rc = has_left(looked) ? 0 : look_again(looks, looked, judges, err);

		if (rc < 0 && !looked->latest) {
			explain(looked, rc, err);
			if (looked->is_named || rc == -ECANCELED || looks->processes->len == 1)
				return rc;
			leave_out(looks, rc, err);
			g_array_remove_index(looks->processes, i--);
			continue;
		}
		if (rc == -ESRCH)
			mark_end(looked);
		seen++;
		running += !has_left(looked);
	}
	if (!running)
		eventfd_write(looks->source.ended_fd, 1);
	return seen ? 0 : err->code;
}

static int take_snapshot(struct source *source, struct error *err, struct snapshot **out)
{
	struct looks *looks = (struct looks *)source;
	const struct options *options = looks->options;
	uint64_t now_ns = clock_now_ns(), duration_ns = options->engine.duration_ns;
	bool is_first = !looks->began_ns;

	looks->began_ns = looks->began_ns ?: now_ns;
	if (is_first || !source_has_ended(source, 0)) {
		bool is_last = duration_ns ? now_ns - looks->began_ns >= duration_ns
					   : !options->top || options->base;
		bool judges = atomic_exchange(&looks->judges_next, false) ||
			      (is_last && options->engine.leaks);
		int rc = look_at_all(looks, judges, err);
		if (rc < 0)
			return rc;
		if (is_last)
			eventfd_write(source->ended_fd, 1);
		looks->last_began_ns = now_ns;
		looks->last_ended_ns = clock_now_ns();
	}

	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = g_get_real_time() * 1000;
	FOR_EACH(const struct looked_process, looked, looks->processes)
		g_ptr_array_add(snapshot->processes, process_snapshot_ref(looked->latest));
	*out = options->engine.merge ? look_snapshot_merge(snapshot) : MOVE(snapshot);
	return 0;
}

static void take_command(struct source *source, enum source_command command)
{
	struct looks *looks = (struct looks *)source;

	if (command == SOURCE_SCAN_LEAKS) {
		looks->judges_next = true;
		return;
	}
	looks->meter.is_cancelled = true;
	eventfd_write(source->ended_fd, 1);
}

/* Looking takes at most half of the time, since it competes for the machine's memory bandwidth. */
uint64_t looks_pause_ns(const struct looks *looks)
{
	uint64_t took_ns = looks->last_ended_ns - looks->last_began_ns, now_ns = clock_now_ns();
	uint64_t due_ns = looks->last_began_ns + MAX(looks->options->interval_ns, 2 * took_ns);

	due_ns = MIN(due_ns, looks->began_ns + looks->options->engine.duration_ns);
	return due_ns - MIN(due_ns, now_ns);
}

static void clear_looked(void *data)
{
	struct looked_process *looked = data;

	process_unref(looked->process);
	look_series_free(looked->series);
	process_snapshot_unref(looked->latest);
}

static bool is_named(const struct options *options, uint32_t pid)
{
	FOR_EACH(const uint32_t, named, options->pids) {
		if (*named == pid)
			return true;
	}
	return false;
}

int looks_new(const struct options *options, struct error *err, struct looks **out)
{
	AUTO(looks_free)
	struct looks *looks =
		NEW(struct looks,
		    .source = { take_snapshot, take_command, .ended_fd = eventfd(0, EFD_CLOEXEC) },
		    .options = options, .processes = ARRAY_OF(struct looked_process));
	g_autoptr(GArray) pids = targets_list(options);

	g_array_set_clear_func(looks->processes, clear_looked);
	FOR_EACH(const uint32_t, pid, pids) {
		struct looked_process looked = { .is_named = is_named(options, *pid) };
		int rc = process_open(*pid, err, &looked.process);
		if (rc < 0 && (looked.is_named || pids->len == 1))
			return rc;
		if (rc < 0) {
			leave_out(looks, rc, err);
			continue;
		}
		looked.program = program_of(looked.process);
		looked.series = look_series_new();
		g_array_append_val(looks->processes, looked);
	}
	if (!looks->processes->len)
		return error_set(err, -ESRCH, "none of the chosen processes can be inspected");
	*out = MOVE(looks);
	return 0;
}

void looks_free(struct looks *looks)
{
	g_array_unref(looks->processes);
	close(looks->source.ended_fd);
	g_free(looks);
}

struct source *looks_source(struct looks *looks)
{
	return &looks->source;
}

int looks_at_core(const char *path, const struct options *options, struct error *err,
		  struct snapshot **out)
{
	struct memory_meter meter = { 0 };
	AUTO(progress_end) struct progress *progress = show_progress(options, &meter, path);
	struct look_options look_options = look_options_of(options, &meter);
	AUTO(core_close) struct core_file *core = NULL;
	struct look *look;

	int rc = core_open(path, options->root, &meter, err, &core);
	if (rc < 0 || (rc = look_at_core(core, &look_options, err, &look)) < 0)
		return rc;

	struct process_snapshot *process = look_snapshot_of_core(core);
	look_snapshot_fill(process, look);
	*out = snapshot_new();
	(*out)->wall_time_ns = core->wall_time_ns;
	g_ptr_array_add((*out)->processes, process);
	return 0;
}
