#include "store/replay.h"

#include "base/clock.h"
#include "heapwatch/hash.h"
#include "model/profile.h"
#include "model/warnings.h"
#include "store/log_code.h"
#include "store/log_format.h"
#include "store/moments.h"

#define MOST_FRAMES 256
/* Where every log's start is moved to; to the model, time 0 can mean "never". */
#define ORIGIN_NS NS_PER_S

/* One of the report's processes: a program or, when merging, all. */
struct subject {
	struct profile *profile;
	struct process_snapshot *facts;
	GPtrArray *locations;
};

struct program {
	uint32_t member;
	struct subject *subject;
	GArray *ranges;	    /* struct log_range */
	GHashTable *stacks; /* the ids that the profile knows */
};

struct track {
	struct log_file file;
	const SysprofCaptureFrame *next;
	GHashTable *by_pid;
	GHashTable *by_number;
	const char *build_id; /* of the next map */
};

struct replay {
	const struct replay_options *options;
	struct memory_budget budget;
	struct log_code *code;
	GArray *tracks;
	GPtrArray *subjects;
	GPtrArray *programs;
};

static void free_subject(void *data)
{
	struct subject *subject = data;
	profile_free(subject->profile);
	process_snapshot_unref(subject->facts);
	g_ptr_array_unref(subject->locations);
	g_free(subject);
}

static void free_program(void *data)
{
	struct program *program = data;
	g_array_unref(program->ranges);
	g_hash_table_unref(program->stacks);
	g_free(program);
}

static void clear_track(void *data)
{
	struct track *track = data;
	g_clear_pointer(&track->file.mapping, g_mapped_file_unref);
	g_hash_table_unref(track->by_pid);
	g_hash_table_unref(track->by_number);
}

static uint64_t moved(const struct track *track, uint64_t time_ns)
{
	return ORIGIN_NS + CLAMP(time_ns, track->file.start_ns, track->file.end_ns) -
	       track->file.start_ns;
}

static struct subject *subject_for(struct replay *replay, uint32_t pid, struct coverage coverage,
				   uint64_t time_ns)
{
	const struct coverage *asked = &replay->options->coverage;

	if (replay->options->merge && replay->subjects->len) {
		struct subject *all = replay->subjects->pdata[0];
		all->facts->process_count += pid != all->facts->pid;
		return all;
	}
	coverage.min_size_bytes = MAX(coverage.min_size_bytes, asked->min_size_bytes);
	coverage.max_size_bytes = MIN(coverage.max_size_bytes, asked->max_size_bytes);
	coverage.older_than_ns = asked->older_than_ns;

	struct subject *subject = g_new(struct subject, 1);
	*subject = (struct subject){ profile_new(&coverage, time_ns, &replay->budget),
				     process_snapshot_new(), g_ptr_array_new() };
	subject->facts->pid = pid;
	g_ptr_array_add(replay->subjects, subject);
	return subject;
}

static struct program *begin_program(struct replay *replay, struct track *track,
				     const SysprofCaptureFrame *frame, struct coverage coverage)
{
	struct program *program = g_new(struct program, 1);

	*program = (struct program){
		replay->programs->len + 1,
		subject_for(replay, frame->pid, coverage, moved(track, frame->time)),
		g_array_new(FALSE, FALSE, sizeof(struct log_range)),
		g_hash_table_new(NULL, NULL),
	};
	g_ptr_array_add(replay->programs, program);
	g_hash_table_insert(track->by_pid, GINT_TO_POINTER(frame->pid), program);
	return program;
}

static void deliver(const struct program *program, struct event event)
{
	struct sink *sink = profile_sink(program->subject->profile);
	event.pid = program->member;
	sink->deliver(sink, &event);
}

static void describe(struct replay *replay, struct track *track, struct program *program,
		     const SysprofCaptureFrame *frame)
{
	struct process_snapshot *facts = program->subject->facts;

	if (frame->type == SYSPROF_CAPTURE_FRAME_MAP) {
		struct log_range range =
			log_code_add(replay->code, (const void *)frame, MOVE(track->build_id));
		g_array_append_val(program->ranges, range);
	} else if (frame->type == SYSPROF_CAPTURE_FRAME_PROCESS &&
		   (uint32_t)frame->pid == facts->pid) {
		g_strfreev(facts->cmdline);
		g_free(facts->comm);
		facts->cmdline =
			g_strsplit(((const SysprofCaptureProcess *)frame)->cmdline, " ", -1);
		facts->comm = facts->cmdline[0] ? g_path_get_basename(facts->cmdline[0]) : NULL;
	}
}

/* Sysprof's sources each write in their own time, so maps can be anywhere in the file. */
static struct program *begin_foreign(struct replay *replay, struct track *track,
				     const SysprofCaptureFrame *first)
{
	struct program *program = begin_program(
		replay, track, first,
		(struct coverage){ .max_size_bytes = UINT64_MAX, .from_start = true });

	for (const SysprofCaptureFrame *frame = track->file.first; frame != track->file.end;
	     frame = log_frame_next(frame)) {
		if (frame->pid == first->pid)
			describe(replay, track, program, frame);
	}
	return program;
}

static uint64_t stack_of(struct program *program, const SysprofCaptureAllocation *allocation)
{
	uint32_t depth = allocation->n_addrs;
	uint64_t id = hw_mix(program->ranges->len + 1);

	for (uint32_t i = 0; i < depth; i++)
		id = hw_mix(id * 31 + allocation->addrs[i]);
	id = (id & ~STACK_ID_ONE_OFF) | 1;
	if (!g_hash_table_add(program->stacks, GSIZE_TO_POINTER(id)))
		return id;

	struct frame frames[MOST_FRAMES];
	struct stack_event stack = { .id = id, .frames = frames };
	if (!depth)
		stack.end = STACK_BROKEN;
	else if (allocation->addrs[depth - 1] <= STACK_BROKEN)
		stack.end = allocation->addrs[--depth];
	if (depth > MOST_FRAMES)
		stack.end = STACK_CUT;
	for (; stack.depth < MIN(depth, MOST_FRAMES); stack.depth++)
		frames[stack.depth] =
			log_code_frame(program->ranges, allocation->addrs[stack.depth] - 1);
	deliver(program, (struct event){ EVENT_STACK, .stack = stack });
	return id;
}

static void take_allocation(const struct replay *replay, const struct track *track,
			    struct program *program, const SysprofCaptureAllocation *allocation)
{
	const struct coverage *asked = &replay->options->coverage;
	struct event event = {
		.kind = allocation->frame.cpu < 0 ? EVENT_DEFERRED_FREE : EVENT_FREE,
		.tid = allocation->tid,
		.cpu = MAX(allocation->frame.cpu, 0),
		.time_ns = moved(track, allocation->frame.time),
		.block = { allocation->alloc_addr, allocation->alloc_size, 0 },
	};

	if (allocation->alloc_size > 0) {
		if (event.block.size_bytes < asked->min_size_bytes ||
		    event.block.size_bytes > asked->max_size_bytes)
			return;
		event.kind = EVENT_ALLOC;
		event.block.stack_id = stack_of(program, allocation);
	}
	deliver(program, event);
}

/* Takes the space after it too. */
static uint64_t next_number(const char **text)
{
	char *end;
	uint64_t number = g_ascii_strtoull(*text, &end, 10);
	*text = end + (*end == ' ');
	return number;
}

static void take_end(const struct program *program, uint32_t pid, const char *text)
{
	struct process_snapshot *facts = program->subject->facts;
	uint64_t reason = next_number(&text);
	uint64_t status = next_number(&text);

	if (pid != facts->pid || reason > END_BUDGET || status > UINT8_MAX + 1)
		return;
	facts->end = (struct process_end){ reason, (int)status - 1 };
	g_free(facts->comm);
	facts->comm = g_strdup(text);
}

static void take_fact(struct replay *replay, struct track *track, const SysprofCaptureFrame *frame)
{
	const char *text = ((const SysprofCaptureMetadata *)frame)->metadata;
	void *number = GSIZE_TO_POINTER(next_number(&text));
	struct program *program = g_hash_table_lookup(track->by_number, number);
	struct event event = { .time_ns = moved(track, frame->time) };

	if (log_frame_is(frame, LOG_PROGRAM)) {
		struct coverage coverage = { .from_start = next_number(&text) };
		coverage.min_size_bytes = next_number(&text);
		coverage.max_size_bytes = next_number(&text);
		g_hash_table_insert(track->by_number, number,
				    begin_program(replay, track, frame, coverage));
		return;
	}
	if (log_frame_is(frame, LOG_BUILD)) {
		track->build_id = *text ? text : NULL;
		return;
	}

	if (log_frame_is(frame, LOG_THREAD)) {
		event.kind = EVENT_THREAD;
		event.tid = next_number(&text);
		event.thread.exited = next_number(&text);
		g_strlcpy(event.thread.name, text, sizeof(event.thread.name));
	} else if (log_frame_is(frame, LOG_MEMORY)) {
		event.kind = EVENT_TICK;
		event.memory.rss_bytes = next_number(&text);
		event.memory.anon_bytes = next_number(&text);
	} else if (log_frame_is(frame, LOG_LOSS)) {
		event.kind = EVENT_LOSS;
		event.loss = (struct loss_event){ .dropped_allocs = next_number(&text) };
		event.loss.dropped_frees = next_number(&text);
		uint64_t before_ns = next_number(&text);
		event.loss.uncertain_before_ns = before_ns ? moved(track, before_ns) : 0;
	} else if (program && log_frame_is(frame, LOG_END)) {
		event.kind = EVENT_END;
		take_end(program, frame->pid, text);
	} else {
		return;
	}
	if (program)
		deliver(program, event);
}

static void take_frame(struct replay *replay, struct track *track, const SysprofCaptureFrame *frame)
{
	struct program *program = g_hash_table_lookup(track->by_pid, GINT_TO_POINTER(frame->pid));

	if (frame->type == SYSPROF_CAPTURE_FRAME_ALLOCATION)
		take_allocation(replay, track, program ?: begin_foreign(replay, track, frame),
				(const void *)frame);
	else if (track->file.is_ours && frame->type == SYSPROF_CAPTURE_FRAME_METADATA)
		take_fact(replay, track, frame);
	else if (track->file.is_ours && program)
		describe(replay, track, program, frame);
}

/* The one whose next frame is earliest, unless that is after `until_ns`. */
static struct track *next_track(struct replay *replay, uint64_t until_ns)
{
	struct track *earliest = NULL;

	for (guint i = 0; i < replay->tracks->len; i++) {
		struct track *track = &g_array_index(replay->tracks, struct track, i);
		if (track->next == track->file.end)
			continue;
		bool is_timed = track->file.is_ours ||
				track->next->type == SYSPROF_CAPTURE_FRAME_ALLOCATION;
		uint64_t time_ns = is_timed ? moved(track, track->next->time) : 0;
		if (time_ns <= until_ns) {
			until_ns = time_ns;
			earliest = track;
		}
	}
	return earliest;
}

static struct process_snapshot *survey_subject(struct replay *replay, struct subject *subject,
					       uint64_t now_ns, bool is_last)
{
	struct survey *survey = survey_begin(subject->profile, now_ns);
	while (!survey_step(survey))
		continue;

	g_autoptr(GArray) frames = NULL;
	struct process_snapshot *process = survey_finish(survey, &frames);
	process->pid = subject->facts->pid;
	process->process_count = subject->facts->process_count;
	process->comm = g_strdup(subject->facts->comm ?: "?");
	process->cmdline = g_strdupv(subject->facts->cmdline);
	process->allocator = g_strdup("replayed");
	process->end = subject->facts->end;
	if (is_last && process->end.reason == END_RUNNING)
		process->end.reason = END_DETACHED;
	process->reallocs = NOT_MEASURED;
	log_code_name(replay->code, frames, subject->locations, process);
	warnings_add(process);
	g_ptr_array_add(process->warnings,
			g_strdup("Replayed from an event log, which does not record direct mmap."));
	return process;
}

/* The next time after `time_ns` at which a snapshot is wanted. */
static uint64_t next_stop(const struct replay_options *options, uint64_t time_ns, uint64_t end_ns)
{
	uint64_t step_ns = end_ns / (options->steps + 1) + 1;
	uint64_t stop_ns = MIN((time_ns / step_ns + 1) * step_ns, end_ns);

	for (size_t i = 0; i < G_N_ELEMENTS(options->stops_ns); i++) {
		if (options->stops_ns[i] > time_ns)
			stop_ns = MIN(stop_ns, options->stops_ns[i]);
	}
	return stop_ns;
}

static void play(struct replay *replay, uint64_t end_ns, GPtrArray *snapshots, GArray *moments)
{
	const struct replay_options *options = replay->options;
	int64_t began_ns = g_array_index(replay->tracks, struct track, 0).file.wall_time_ns;

	/* The first snapshot is of nothing, so that a difference can begin at the start. */
	for (uint64_t stop_ns = 0;; stop_ns = next_stop(options, stop_ns, end_ns)) {
		bool is_last = stop_ns == end_ns;
		for (struct track *track;
		     (track = next_track(replay, ORIGIN_NS + stop_ns - !is_last));) {
			if (options->progress &&
			    track->next->type == SYSPROF_CAPTURE_FRAME_ALLOCATION)
				options->progress(
					options->context,
					(double)(moved(track, track->next->time) - ORIGIN_NS) /
						(double)(end_ns + 1));
			take_frame(replay, track, track->next);
			track->next = log_frame_next(track->next);
		}

		struct snapshot *snapshot = snapshot_new();
		snapshot->wall_time_ns = began_ns + (int64_t)stop_ns;
		for (guint i = 0; i < replay->subjects->len; i++)
			g_ptr_array_add(snapshot->processes,
					survey_subject(replay, replay->subjects->pdata[i],
						       ORIGIN_NS + stop_ns, is_last));
		g_ptr_array_add(snapshots, snapshot);
		moments_add(moments, snapshot);
		g_array_index(moments, struct moment, moments->len - 1).time_ns = (int64_t)stop_ns;
		if (is_last)
			return;
	}
}

int replay_logs(const char *const *paths, size_t count, const struct replay_options *options,
		struct error *err, GPtrArray *snapshots, GArray *moments)
{
	g_autoptr(GArray) tracks = g_array_new(FALSE, FALSE, sizeof(struct track));
	uint64_t end_ns = 0;

	g_array_set_clear_func(tracks, clear_track);
	for (size_t i = 0; i < count; i++) {
		struct track track = { .by_pid = g_hash_table_new(NULL, NULL),
				       .by_number = g_hash_table_new(NULL, NULL) };
		int rc = log_file_open(paths[i], err, &track.file);
		track.next = track.file.first;
		g_array_append_val(tracks, track);
		if (rc < 0)
			return rc;
		end_ns = MAX(end_ns, track.file.end_ns - track.file.start_ns);
	}

	struct replay replay = { options,
				 { .limit_bytes = options->max_memory_bytes / 2 },
				 log_code_new(&options->debug),
				 tracks,
				 g_ptr_array_new_with_free_func(free_subject),
				 g_ptr_array_new_with_free_func(free_program) };
	play(&replay, end_ns, snapshots, moments);
	g_ptr_array_unref(replay.programs);
	g_ptr_array_unref(replay.subjects);
	log_code_free(replay.code);
	return 0;
}
