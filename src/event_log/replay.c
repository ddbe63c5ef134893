#include "event_log/replay.h"

#include "assembly/assembly.h"
#include "base/clock.h"
#include "event_log/log_code.h"
#include "event_log/log_format.h"
#include "event_log/log_kinds.h"
#include "event_log/log_symbols.h"
#include "heapwatch/hash.h"
#include "profile/profile.h"
#include "snapshot/moments.h"

#define MOST_FRAMES 256
/* Where every log's start is moved to; to a profile, time 0 can mean "never". */
#define ORIGIN_NS NS_PER_S

/* One of the report's processes: a program or, when merging, all. */
struct replayed_profile {
	struct profile *profile;
	struct process_snapshot *facts;
	struct named_frames frames;
	bool exits; /* by a log of Sysprof's, which has no more to say of how */
};

struct replayed_program {
	uint32_t id;
	bool leads; /* it gives its profile a name and an end */
	struct replayed_profile *replayed;
	GArray *ranges;	    /* struct log_range */
	GHashTable *stacks; /* the ids that the profile knows */
	GHashTable *stack_keys;
	bool is_narrowed;    /* to fewer sizes than its looks count as tracked */
	uint32_t number;     /* in its log */
	GHashTable *symbols; /* that log's */
};

struct track {
	struct log_file file;
	guint next; /* in file.frames */
	GHashTable *by_pid;
	GHashTable *by_number;
	GHashTable *symbols;
	const char *build_id; /* of the next map */
	struct count_reader rows;
};

struct replay {
	const struct replay_options *options;
	struct allowance allowance;
	struct modules *modules;
	struct frame_names *names;
	struct log_code *code;
	GArray *tracks;
	GPtrArray *profiles;
	GPtrArray *programs;
};

static void free_profile(void *data)
{
	struct replayed_profile *replayed = data;
	profile_free(replayed->profile);
	process_snapshot_unref(replayed->facts);
	named_frames_clear(&replayed->frames);
	g_free(replayed);
}

static void free_program(void *data)
{
	struct replayed_program *program = data;
	g_array_unref(program->ranges);
	g_hash_table_unref(program->stacks);
	g_hash_table_unref(program->stack_keys);
	g_free(program);
}

static void clear_track(void *data)
{
	struct track *track = data;
	log_file_close(&track->file);
	count_reader_clear(&track->rows);
	g_hash_table_unref(track->by_pid);
	g_hash_table_unref(track->by_number);
	g_clear_pointer(&track->symbols, g_hash_table_unref);
}

static uint64_t moved(const struct track *track, uint64_t time_ns)
{
	return ORIGIN_NS + CLAMP(time_ns, track->file.start_ns, track->file.end_ns) -
	       track->file.start_ns;
}

static struct replayed_profile *profile_for(struct replay *replay, uint32_t pid,
					    struct coverage coverage, uint64_t time_ns)
{
	const struct coverage *asked = &replay->options->coverage;

	if (replay->options->merge && replay->profiles->len)
		return replay->profiles->pdata[0];
	coverage.min_size_bytes = MAX(coverage.min_size_bytes, asked->min_size_bytes);
	coverage.max_size_bytes = MIN(coverage.max_size_bytes, asked->max_size_bytes);
	coverage.older_than_ns = asked->older_than_ns;

	struct replayed_profile *replayed =
		NEW(struct replayed_profile, profile_new(&coverage, time_ns, &replay->allowance),
		    .facts = process_snapshot_new());
	named_frames_init(&replayed->frames, replay->names);
	replayed->facts->comm = g_strdup("?");
	replayed->facts->allocator = g_strdup("replayed");
	replayed->facts->pid = pid;
	g_ptr_array_add(replay->profiles, replayed);
	return replayed;
}

static struct replayed_program *begin_program(struct replay *replay, struct track *track,
					      const SysprofCaptureFrame *frame,
					      struct coverage coverage)
{
	const struct coverage *asked = &replay->options->coverage;
	struct replayed_program *program =
		NEW(struct replayed_program, replay->programs->len + 1,
		    !replay->options->merge || !replay->programs->len,
		    profile_for(replay, frame->pid, coverage, moved(track, frame->time)),
		    ARRAY_OF(struct log_range), g_hash_table_new(NULL, NULL), log_stack_keys_new(),
		    asked->min_size_bytes > coverage.min_size_bytes ||
			    asked->max_size_bytes < coverage.max_size_bytes,
		    .symbols = track->symbols);
	g_ptr_array_add(replay->programs, program);

	const struct replayed_program *before =
		g_hash_table_lookup(track->by_pid, GINT_TO_POINTER(frame->pid));
	program->replayed->facts->process_count += !program->leads && !before;
	program->leads |= before && before->leads;
	g_hash_table_insert(track->by_pid, GINT_TO_POINTER(frame->pid), program);
	return program;
}

static void deliver(const struct replayed_program *program, struct event event)
{
	struct sink *sink = profile_sink(program->replayed->profile);
	event.pid = program->id;
	sink->deliver(sink, &event);
}

static void describe(struct replay *replay, struct track *track, struct replayed_program *program,
		     const SysprofCaptureFrame *frame)
{
	struct process_snapshot *facts = program->replayed->facts;

	if (frame->type == SYSPROF_CAPTURE_FRAME_MAP) {
		struct log_range range =
			log_code_add(replay->code, (const void *)frame, MOVE(track->build_id));
		g_array_append_val(program->ranges, range);
	} else if (frame->type == SYSPROF_CAPTURE_FRAME_PROCESS && program->leads) {
		const char *line = ((const SysprofCaptureProcess *)frame)->cmdline;
		g_strfreev(facts->cmdline);
		if (!track->file.is_ours || !g_shell_parse_argv(line, NULL, &facts->cmdline, NULL))
			facts->cmdline = g_strsplit(line, " ", -1);
		if (!track->file.is_ours && facts->cmdline[0]) {
			g_free(facts->comm);
			facts->comm = g_path_get_basename(facts->cmdline[0]);
		}
	}
}

/* Sysprof's sources each write in their own time, so maps can be anywhere in the file. */
static struct replayed_program *begin_foreign(struct replay *replay, struct track *track,
					      const SysprofCaptureFrame *first)
{
	struct replayed_program *program = begin_program(
		replay, track, first,
		(struct coverage){ .max_size_bytes = UINT64_MAX, .from_start = true });
	const GPtrArray *frames =
		g_hash_table_lookup(track->file.descriptions, GINT_TO_POINTER(first->pid));

	for (guint i = 0; frames && i < frames->len; i++) {
		const SysprofCaptureFrame *frame = frames->pdata[i];
		describe(replay, track, program, frame);
		program->replayed->exits |=
			program->leads && frame->type == SYSPROF_CAPTURE_FRAME_EXIT;
	}
	if (program->leads)
		WARN(program->replayed->facts->warnings, WARNING_SYSPROF_LOG);
	return program;
}

/* The library that Sysprof preloads is part of the allocator. */
static bool is_in_preload(const struct replay *replay, const struct frame *frame)
{
	return strstr(modules_get(replay->modules, frame->module)->file.path,
		      "/libsysprof-memory-");
}

static uint64_t stack_of(const struct replay *replay, struct replayed_program *program,
			 const uint64_t *words, uint32_t depth, bool in_allocator)
{
	uint64_t id = hw_mix(program->ranges->len + 1);

	for (uint32_t i = 0; i < depth; i++)
		id = hw_mix(id * 31 + words[i]);
	id = (id & ~STACK_ID_ONE_OFF) | 1;
	if (!in_allocator && g_hash_table_contains(program->stacks, GSIZE_TO_POINTER(id)))
		return id;
	g_hash_table_add(program->stacks, GSIZE_TO_POINTER(id));

	struct frame frames[MOST_FRAMES], recorded[MOST_FRAMES];
	struct stack_event stack = { .id = id, .in_allocator = in_allocator, .frames = frames };
	if (!depth)
		stack.end = STACK_BROKEN;
	else if (words[depth - 1] <= STACK_BROKEN)
		stack.end = words[--depth];
	if (depth > MOST_FRAMES)
		stack.end = STACK_CUT;
	for (uint32_t i = 0; i < MIN(depth, MOST_FRAMES); i++) {
		const struct replayed_symbol *named =
			replayed_symbols_find(program->symbols, program->number, words[i]);
		frames[stack.depth] =
			named ? named->frame : log_code_frame(program->ranges, words[i] - 1);
		recorded[stack.depth].offset =
			named ? named->recorded_offset : frames[stack.depth].offset;
		stack.depth += stack.depth || !is_in_preload(replay, &frames[0]);
	}
	deliver(program, (struct event){ EVENT_STACK, .stack = stack });
	stack.frames = recorded;
	log_stack_keys_add(program->stack_keys, &stack,
			   profile_key_of_stack(program->replayed->profile, program->id, id));
	return id;
}

static void take_allocation(const struct replay *replay, const struct track *track,
			    struct replayed_program *program,
			    const SysprofCaptureAllocation *allocation)
{
	const struct coverage *asked = &replay->options->coverage;
	struct event event = {
		.kind = allocation->frame.cpu < 0 ? EVENT_DEFERRED_FREE : EVENT_FREE,
		.tid = allocation->tid,
		.cpu = MAX(allocation->frame.cpu, 0),
		.time_ns = moved(track, allocation->frame.time),
		.block = { allocation->alloc_addr, allocation->alloc_size, 0, 0 },
	};

	if (allocation->alloc_size <= 0) {
		if (allocation->n_addrs == 1 && allocation->addrs[0] == LOG_RESIZING)
			event.kind = EVENT_RELEASE;
	} else if (event.block.size_bytes < asked->min_size_bytes ||
		   event.block.size_bytes > asked->max_size_bytes) {
		event.kind = EVENT_RESIZED_AWAY; /* in case it is the result of one */
	} else {
		event.kind = EVENT_ALLOC;
		event.block.stack_id =
			stack_of(replay, program, allocation->addrs, allocation->n_addrs, false);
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

static void take_program(struct replay *replay, struct track *track,
			 const SysprofCaptureFrame *frame, void *number, const char *text)
{
	struct coverage coverage = { .from_start = next_number(&text) };
	coverage.min_size_bytes = next_number(&text);
	coverage.max_size_bytes = next_number(&text);
	struct replayed_program *program = begin_program(replay, track, frame, coverage);
	struct process_snapshot *facts = program->replayed->facts;

	program->number = GPOINTER_TO_UINT(number);
	g_hash_table_insert(track->by_number, number, program);
	if (program->leads) {
		facts->ppid = next_number(&text);
		g_free(facts->comm);
		facts->comm = g_strdup(text);
	}
}

static void read_mapping(const struct replay *replay, const struct track *track,
			 struct replayed_program *program, const char *text, struct event *event)
{
	struct mapping_event *mapping = &event->mapping;
	uint64_t words[MOST_FRAMES + 1];
	uint32_t depth = 0;

	uint64_t call = next_number(&text);
	event->kind = log_mapping_kinds[call % G_N_ELEMENTS(log_mapping_kinds)];
	mapping->kind = call / G_N_ELEMENTS(log_mapping_kinds) % MAPPING_KINDS;
	event->tid = next_number(&text);
	mapping->address = next_number(&text);
	mapping->size_bytes = next_number(&text);
	mapping->old_address = next_number(&text);
	mapping->old_size_bytes = next_number(&text);
	mapping->old_time_ns = moved(track, next_number(&text));
	bool in_allocator = next_number(&text);
	while (*text && depth < G_N_ELEMENTS(words))
		words[depth++] = next_number(&text);
	if (event->kind != EVENT_UNMAP)
		mapping->stack_id = stack_of(replay, program, words, depth, in_allocator);
}

static void read_memory(const char *text, struct event *event)
{
	struct memory_event *memory = &event->memory;

	event->kind = EVENT_TICK;
	memory->rss_bytes = next_number(&text);
	memory->anon_bytes = next_number(&text);
	memory->lacks_shared = !*text;
	memory->shared_bytes = next_number(&text);
	memory->unmapped_memfd_bytes = next_number(&text);
}

static void read_end(const struct replayed_program *program, const char *text, struct event *event)
{
	uint64_t reason = next_number(&text);
	uint64_t status = next_number(&text);

	event->kind = EVENT_END;
	event->end = (struct process_end){ reason <= END_BUDGET ? reason : END_EXITED,
					   (int)(status - 1) };
	if (program->leads && reason <= END_BUDGET && status <= UINT8_MAX + 1)
		program->replayed->facts->end = event->end;
}

/* False if the frame is no part of a count by kind. */
static bool take_count(struct track *track, const struct replayed_program *program,
		       const SysprofCaptureFrame *frame, const char *text)
{
	struct profile *profile = program->replayed->profile;

	if (log_frame_is(frame, LOG_KIND)) {
		count_reader_add_level(&track->rows, text);
	} else if (log_frame_is(frame, LOG_SHARE)) {
		count_reader_add_share(&track->rows, text, program->stack_keys);
	} else if (log_frame_is(frame, LOG_LOOK)) {
		AUTO(kind_count_unref)
		struct kind_count *count = count_reader_finish(&track->rows, text);
		if (count && !program->is_narrowed) {
			uint64_t start_ns = profile_start_ns(profile);
			count->time_ns = MAX(moved(track, frame->time), start_ns) - start_ns;
			profile_add_kinds(profile, program->id, MOVE(count));
		}
	} else {
		return false;
	}
	return true;
}

static void take_fact(struct replay *replay, struct track *track, const SysprofCaptureFrame *frame)
{
	const char *text = ((const SysprofCaptureMetadata *)frame)->metadata;
	void *number = GSIZE_TO_POINTER(next_number(&text));
	struct replayed_program *program = g_hash_table_lookup(track->by_number, number);
	struct event event = { .time_ns = moved(track, frame->time) };

	if (log_frame_is(frame, LOG_PROGRAM))
		take_program(replay, track, frame, number, text);
	else if (log_frame_is(frame, LOG_BUILD))
		track->build_id = *text ? text : NULL;
	if (!program || take_count(track, program, frame, text))
		return;

	if (log_frame_is(frame, LOG_THREAD)) {
		event.kind = EVENT_THREAD;
		event.tid = next_number(&text);
		event.thread.exited = next_number(&text);
		event.thread.alone = next_number(&text);
		g_strlcpy(event.thread.name, text, sizeof(event.thread.name));
	} else if (log_frame_is(frame, LOG_MEMORY)) {
		read_memory(text, &event);
	} else if (log_frame_is(frame, LOG_OLDER)) {
		event.kind = EVENT_OLDER_MAPPING;
		event.mapping.address = next_number(&text);
		event.mapping.size_bytes = next_number(&text);
		event.mapping.kind = next_number(&text) % MAPPING_KINDS;
	} else if (log_frame_is(frame, LOG_RESIDENT)) {
		event.kind = EVENT_RESIDENT;
		event.resident.address = next_number(&text);
		event.resident.size_bytes = next_number(&text);
		event.resident.resident_bytes = next_number(&text);
	} else if (log_frame_is(frame, LOG_PAUSE)) {
		event.kind = EVENT_PAUSE;
		event.paused_ns = next_number(&text);
	} else if (log_frame_is(frame, LOG_LOSS)) {
		event.kind = EVENT_LOSS;
		event.loss = (struct loss_event){ .dropped_allocs = next_number(&text) };
		event.loss.dropped_frees = next_number(&text);
		event.loss.dropped_mappings = next_number(&text);
		uint64_t before_ns = next_number(&text);
		event.loss.uncertain_before_ns = before_ns ? moved(track, before_ns) : 0;
		event.loss.uncertain_address = next_number(&text);
	} else if (log_frame_is(frame, LOG_MAPPING)) {
		read_mapping(replay, track, program, text, &event);
	} else if (log_frame_is(frame, LOG_END)) {
		read_end(program, text, &event);
	} else {
		if (log_frame_is(frame, LOG_WARNING))
			WARN(program->replayed->facts->warnings,
			     replay->options->merge ? WARNING_OF_PROCESS : WARNING_SENTENCE,
			     { frame->pid }, { text });
		return;
	}
	deliver(program, event);
}

static void take_frame(struct replay *replay, struct track *track, const SysprofCaptureFrame *frame)
{
	struct replayed_program *program =
		g_hash_table_lookup(track->by_pid, GINT_TO_POINTER(frame->pid));

	if (frame->type == SYSPROF_CAPTURE_FRAME_ALLOCATION)
		take_allocation(replay, track, program ?: begin_foreign(replay, track, frame),
				(const void *)frame);
	else if (frame->type == SYSPROF_CAPTURE_FRAME_METADATA)
		take_fact(replay, track, frame);
	else if (program)
		describe(replay, track, program, frame);
}

static const SysprofCaptureFrame *next_frame(const struct track *track)
{
	return track->file.frames->pdata[track->next];
}

/* The one whose next frame is earliest, unless that is after `until_ns`. */
static struct track *next_track(struct replay *replay, uint64_t until_ns)
{
	struct track *earliest = NULL;

	FOR_EACH(struct track, track, replay->tracks) {
		if (track->next == track->file.frames->len)
			continue;
		uint64_t time_ns = moved(track, next_frame(track)->time);
		if (time_ns <= until_ns) {
			until_ns = time_ns;
			earliest = track;
		}
	}
	return earliest;
}

static struct snapshot *take_snapshot(struct replay *replay, uint64_t now_ns, bool is_last)
{
	struct assembly *assembly = assembly_new(replay->modules);
	struct snapshot *snapshot = snapshot_new();

	FOR_EACH_POINTER(struct replayed_profile, replayed, replay->profiles) {
		struct process_snapshot *facts = replayed->facts;
		struct survey *survey = survey_begin(replayed->profile, now_ns);
		while (!survey_step(survey))
			continue;

		g_autoptr(GArray) frames = NULL;
		struct process_snapshot *process = survey_finish(survey, &frames);
		process->reallocs = NOT_MEASURED;
		enum end_reason reason = replayed->exits ? END_EXITED : END_DETACHED;
		if (is_last && facts->end.reason == END_RUNNING)
			facts->end = (struct process_end){ reason, -1 };
		log_code_open(replay->code, frames, process->warnings);
		struct process_parts parts = { process, facts, NULL, &replayed->frames, NULL };
		assembly_add(assembly, parts, frames);
		g_ptr_array_add(snapshot->processes, process);
	}
	assembly_finish(assembly, NULL);
	return snapshot;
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
			const SysprofCaptureFrame *frame = next_frame(track);
			if (options->progress)
				options->progress(options->context,
						  (double)(moved(track, frame->time) - ORIGIN_NS) /
							  (double)(end_ns + 1));
			take_frame(replay, track, frame);
			track->next++;
		}

		struct snapshot *snapshot = take_snapshot(replay, ORIGIN_NS + stop_ns, is_last);
		snapshot->wall_time_ns = began_ns + (int64_t)stop_ns;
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
	g_autoptr(GArray) tracks = ARRAY_OF(struct track);
	uint64_t end_ns = 0;

	g_array_set_clear_func(tracks, clear_track);
	for (size_t i = 0; i < count; i++) {
		struct track track = { .by_pid = g_hash_table_new(NULL, NULL),
				       .by_number = g_hash_table_new(NULL, NULL) };
		int rc = log_file_open(paths[i], err, &track.file);
		g_array_append_val(tracks, track);
		if (rc < 0)
			return rc;
		end_ns = MAX(end_ns, track.file.end_ns - track.file.start_ns);
	}

	struct modules *modules = modules_new((struct module_options){ .debug = &options->debug });
	struct replay replay = { options,
				 { .limit_bytes = options->max_memory_bytes / 2 },
				 modules,
				 frame_names_new(),
				 log_code_new(modules),
				 tracks,
				 .profiles = g_ptr_array_new_with_free_func(free_profile),
				 .programs = g_ptr_array_new_with_free_func(free_program) };
	FOR_EACH(struct track, track, tracks)
		track->symbols = replayed_symbols_read(&track->file, modules);
	play(&replay, end_ns, snapshots, moments);
	g_ptr_array_unref(replay.programs);
	g_ptr_array_unref(replay.profiles);
	log_code_free(replay.code);
	frame_names_free(replay.names);
	modules_free(modules);
	return 0;
}
