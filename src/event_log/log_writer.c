/* A frame needs its backtrace, which may come later, and a release is a free only if its resize
 * succeeds. So each entry is noted when it arrives, and written once that much is known. */
#include "event_log/log_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <sysprof-capture.h>

#include "base/clock.h"
#include "event_log/log_format.h"

#define WRITE_BUFFER_BYTES (1 << 20)

struct backtrace {
	uint64_t id;
	GPtrArray *code;  /* what its frames lie in */
	guint checked_at; /* the program's map_count when all that was last shown */
	bool in_allocator;
	uint32_t length;
	uint64_t words[];
};

struct logged_program {
	uint32_t number;
	uint32_t pid;
	uint64_t start_ns;
	bool from_start;
	bool exited;		 /* its pid may be another program's now */
	struct logged_name name; /* NULLs until it has come */
	GPtrArray *code;
	guint map_count;
	GHashTable *symbols;
	GHashTable *backtraces;
	GHashTable *one_offs; /* the ids whose events wait for a backtrace */
	GHashTable *releases; /* tid -> its undecided entry */
};

struct log_writer {
	struct coverage coverage;
	SysprofCaptureWriter *frames;
	int failure;
	GQueue batches;
	guint written; /* of the first batch */
	GHashTable *programs;
	GHashTable *by_pid;
};

struct logged_code *logged_code_new(uint32_t module, struct code_event range, const char *build_id)
{
	size_t path_bytes = strnlen(range.path, LOG_LONGEST_TEXT) + 1;
	struct logged_code *code = g_malloc(sizeof(*code) + strlen(build_id) + 1 + path_bytes);

	*code = (struct logged_code){ module, false, range };
	char *path = stpcpy(code->build_id, build_id) + 1;
	g_strlcpy(path, range.path, path_bytes);
	code->range.path = path;
	return code;
}

static void clear_name(struct logged_name *name)
{
	g_free(name->ppid_and_comm);
	g_free(name->command_line);
}

void log_entry_clear(struct log_entry *entry)
{
	if (entry->kind == ENTRY_NAME)
		clear_name(&entry->name);
	else if (entry->kind == ENTRY_WARNING)
		g_free(entry->warning);
	else if (entry->kind == ENTRY_CODE)
		g_free(entry->code);
	else if (entry->kind == ENTRY_SYMBOL)
		g_free(entry->symbol);
	else if (entry->kind == ENTRY_STACK)
		g_free((void *)entry->stack.frames);
	else if (entry->kind == ENTRY_COUNT)
		logged_count_free(entry->count);
}

GArray *log_entries_new(void)
{
	GArray *entries = ARRAY_OF(struct log_entry);
	g_array_set_clear_func(entries, (GDestroyNotify)log_entry_clear);
	return entries;
}

static void free_backtrace(void *backtrace)
{
	g_ptr_array_unref(((struct backtrace *)backtrace)->code);
	g_free(backtrace);
}

static void free_program(void *data)
{
	struct logged_program *program = data;
	clear_name(&program->name);
	g_ptr_array_unref(program->code);
	g_hash_table_unref(program->symbols);
	g_hash_table_unref(program->backtraces);
	g_hash_table_unref(program->one_offs);
	g_hash_table_unref(program->releases);
	g_free(program);
}

static void begin_program(struct log_writer *writer, const struct log_entry *entry)
{
	struct logged_program *program = NEW(
		struct logged_program, .number = entry->program, .pid = entry->begin.pid,
		.start_ns = entry->time_ns, .from_start = entry->begin.from_start,
		.code = g_ptr_array_new_with_free_func(g_free), .symbols = logged_symbols_new(),
		.backtraces =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_backtrace),
		.one_offs = g_hash_table_new(NULL, NULL), .releases = g_hash_table_new(NULL, NULL));
	g_hash_table_insert(writer->programs, GUINT_TO_POINTER(program->number), program);
}

static void note_block(struct logged_program *program, struct log_entry *entry)
{
	const struct event *event = &entry->event;
	void *tid = GUINT_TO_POINTER(event->tid);
	struct log_entry *release = g_hash_table_lookup(program->releases, tid);

	if (release && event->kind == EVENT_FREE &&
	    event->block.address == release->event.block.address) {
		release->gone = true;
		entry->kind = ENTRY_NONE;
	} else if (release) {
		if (event->kind == EVENT_RESIZE_FAILED && !release->gone)
			release->kind = ENTRY_NONE;
		else if (event->kind != EVENT_RESIZED)
			release->event.kind = EVENT_FREE;
		release->undecided = false;
		g_hash_table_remove(program->releases, tid);
	}
	entry->undecided = event->kind == EVENT_RELEASE;
	if (entry->undecided)
		g_hash_table_insert(program->releases, tid, entry);
}

static struct logged_program *program_of(const struct log_writer *writer,
					 const struct log_entry *entry)
{
	return g_hash_table_lookup(writer->programs, GUINT_TO_POINTER(entry->program));
}

/* 0 if it has none. */
static uint64_t stack_id_of(const struct log_entry *entry)
{
	const struct event *event = &entry->event;

	if (entry->kind != ENTRY_EVENT)
		return 0;
	if (event_allocates(event->kind))
		return event->block.stack_id;
	return event->kind == EVENT_MAP || event->kind == EVENT_REMAP ? event->mapping.stack_id : 0;
}

/* Code of no file needs a map only where a file has been, whose names it would otherwise get. */
static struct logged_code *code_of(struct logged_program *program, const struct frame *frame)
{
	bool is_covered = false;

	for (guint i = program->code->len; i-- > 0;) {
		struct logged_code *code = program->code->pdata[i];
		if (frame->address < code->range.start || frame->address >= code->range.end)
			continue;
		if (code->module == frame->module &&
		    frame->address - code->range.start + code->range.file_offset == frame->offset)
			return code;
		is_covered = true;
	}
	if (!is_covered)
		return NULL;
	struct code_event byte = { frame->address, frame->address + 1, frame->offset,
				   .path = "[unknown]" };
	struct logged_code *unknown = logged_code_new(frame->module, byte, "");
	g_ptr_array_add(program->code, unknown);
	return unknown;
}

/* A backtrace has return addresses, and then, if the stack is incomplete, its enum stack_end. */
static void note_stack(struct logged_program *program, const struct stack_event *stack)
{
	if (stack->id & STACK_ID_ONE_OFF &&
	    !g_hash_table_contains(program->one_offs, GSIZE_TO_POINTER(stack->id)))
		return;

	struct backtrace *backtrace =
		g_malloc(sizeof(*backtrace) + (stack->depth + 1) * sizeof(uint64_t));
	*backtrace =
		(struct backtrace){ stack->id, g_ptr_array_new(), G_MAXUINT, stack->in_allocator,
				    stack->depth + (stack->end != STACK_COMPLETE) };
	for (uint32_t i = 0; i < stack->depth; i++) {
		uint64_t named = logged_symbols_word(program->symbols, &stack->frames[i]);
		struct logged_code *code = named ? NULL : code_of(program, &stack->frames[i]);
		if (code && !g_ptr_array_find(backtrace->code, code, NULL))
			g_ptr_array_add(backtrace->code, code);
		backtrace->words[i] = named ?: stack->frames[i].address + 1;
	}
	backtrace->words[stack->depth] = stack->end;
	g_hash_table_replace(program->backtraces, &backtrace->id, backtrace);
}

static gboolean decide(void *tid G_GNUC_UNUSED, void *release, void *context G_GNUC_UNUSED)
{
	((struct log_entry *)release)->undecided = false;
	return TRUE;
}

static void check(struct log_writer *writer, bool written)
{
	if (!written && !writer->failure)
		writer->failure = errno ? -errno : -EIO;
}

G_GNUC_PRINTF(5, 6)
static void put_fact(struct log_writer *writer, const struct logged_program *program,
		     uint64_t time_ns, const char *id, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *rest = g_strdup_vprintf(fmt, args);
	va_end(args);
	g_autofree char *text = g_strdup_printf("%u %s", program ? program->number : 0, rest);

	check(writer, sysprof_capture_writer_add_metadata(writer->frames, (int64_t)time_ns, -1,
							  program ? (int32_t)program->pid : -1, id,
							  text, -1));
}

/* At once, since the backtraces that follow need its word. */
static void put_symbol(struct log_writer *writer, struct logged_program *program,
		       struct logged_symbol *symbol)
{
	g_autofree char *row = logged_symbols_add(program->symbols, symbol, writer->frames);

	check(writer, row);
	if (!writer->failure)
		put_fact(writer, program, program->start_ns, LOG_SYMBOL, "%s", row);
}

static void note(struct log_writer *writer, struct log_entry *entry)
{
	struct logged_program *program = program_of(writer, entry);
	const struct event *event = entry->kind == ENTRY_EVENT ? &entry->event : NULL;

	if (entry->kind == ENTRY_BEGIN) {
		begin_program(writer, entry);
	} else if (entry->kind == ENTRY_NAME) {
		clear_name(&program->name);
		program->name = entry->name;
		entry->kind = ENTRY_NONE;
	} else if (entry->kind == ENTRY_CODE) {
		g_ptr_array_add(program->code, entry->code);
		entry->kind = ENTRY_NONE;
	} else if (entry->kind == ENTRY_SYMBOL) {
		put_symbol(writer, program, entry->symbol);
		entry->kind = ENTRY_NONE;
	} else if (entry->kind == ENTRY_STACK) {
		note_stack(program, &entry->stack);
		g_free((void *)MOVE(entry->stack.frames));
	} else if (event && (event->kind == EVENT_END ||
			     (event->kind == EVENT_LOSS && event->loss.dropped_allocs))) {
		/* Their results may never come, and all that follows would wait for them. */
		g_hash_table_foreach_remove(program->releases, decide, NULL);
	} else if (event && event_is_of_block(event->kind) && event->kind != EVENT_DEFERRED_FREE) {
		note_block(program, entry);
	}
	if (stack_id_of(entry) & STACK_ID_ONE_OFF)
		g_hash_table_add(program->one_offs, GSIZE_TO_POINTER(stack_id_of(entry)));
}

static void put_exit(struct log_writer *writer, struct logged_program *program, uint64_t time_ns)
{
	if (!program || program->exited)
		return;
	program->exited = true;
	g_hash_table_remove(writer->by_pid, GUINT_TO_POINTER(program->pid));
	check(writer, sysprof_capture_writer_add_exit(writer->frames, (int64_t)time_ns, -1,
						      (int32_t)program->pid));
}

static void announce(struct log_writer *writer, struct logged_program *program)
{
	void *pid = GUINT_TO_POINTER(program->pid);

	put_exit(writer, g_hash_table_lookup(writer->by_pid, pid), program->start_ns);
	g_hash_table_insert(writer->by_pid, pid, program);
	put_fact(writer, program, program->start_ns, LOG_PROGRAM, "%d %" PRIu64 " %" PRIu64 " %s",
		 program->from_start, writer->coverage.min_size_bytes,
		 writer->coverage.max_size_bytes, program->name.ppid_and_comm ?: "");
	check(writer, sysprof_capture_writer_add_process(writer->frames, (int64_t)program->start_ns,
							 -1, (int32_t)program->pid,
							 program->name.command_line ?: ""));
}

/* A library can be loaded where another was, and word of that need not come in step with the
 * allocations. So a map frame goes just before a backtrace that needs it, again if need be. */
static void put_code(struct log_writer *writer, struct logged_program *program,
		     struct backtrace *backtrace, uint64_t time_ns)
{
	for (guint i = 0; backtrace->checked_at != program->map_count && i < backtrace->code->len;
	     i++) {
		struct logged_code *code = backtrace->code->pdata[i];
		const struct code_event *range = &code->range;
		if (code->shown)
			continue;

		FOR_EACH_POINTER(struct logged_code, other, program->code)
			other->shown &= other->range.end <= range->start ||
					other->range.start >= range->end;
		code->shown = true;
		program->map_count++;
		put_fact(writer, program, time_ns, LOG_BUILD, "%s", code->build_id);
		check(writer, sysprof_capture_writer_add_map(writer->frames, (int64_t)time_ns, -1,
							     (int32_t)program->pid, range->start,
							     range->end, range->file_offset,
							     range->inode, range->path));
	}
	backtrace->checked_at = program->map_count;
}

static void put_loss(struct log_writer *writer, const struct logged_program *program,
		     uint64_t time_ns, struct loss_event loss)
{
	put_fact(writer, program, time_ns, LOG_LOSS,
		 "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, loss.dropped_allocs,
		 loss.dropped_frees, loss.dropped_mappings, loss.uncertain_before_ns,
		 loss.uncertain_address);
}

struct loss_event log_loss_of(const struct event *event)
{
	if (event_is_of_mapping(event->kind))
		return (struct loss_event){ .dropped_mappings = 1 };
	if (event_allocates(event->kind))
		return (struct loss_event){ .dropped_allocs = 1 };
	return (struct loss_event){ .dropped_frees = 1, .uncertain_before_ns = event->time_ns };
}

static void put_block(struct log_writer *writer, const struct logged_program *program,
		      const struct event *event, const struct backtrace *backtrace)
{
	static const uint64_t resizing = LOG_RESIZING;
	bool releases = event->kind == EVENT_RELEASE;

	check(writer,
	      sysprof_capture_writer_add_allocation_copy(
		      writer->frames, (int64_t)event->time_ns,
		      event->kind == EVENT_DEFERRED_FREE ? -1 : (int)event->cpu,
		      (int32_t)program->pid, (int32_t)event->tid, event->block.address,
		      event_allocates(event->kind) ? (int64_t)MAX(event->block.size_bytes, 1) : 0,
		      releases ? &resizing : backtrace->words, releases ? 1 : backtrace->length));
}

static void put_mapping(struct log_writer *writer, const struct logged_program *program,
			const struct event *event, const struct backtrace *backtrace)
{
	const struct mapping_event *mapping = &event->mapping;
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < backtrace->length; i++)
		g_string_append_printf(text, " %" PRIu64, backtrace->words[i]);
	size_t call = 0;
	while (call + 1 < G_N_ELEMENTS(log_mapping_kinds) && log_mapping_kinds[call] != event->kind)
		call++;
	call += mapping->kind * G_N_ELEMENTS(log_mapping_kinds);
	put_fact(writer, program, event->time_ns, LOG_MAPPING,
		 "%zu %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d%s", call,
		 event->tid, mapping->address, mapping->size_bytes, mapping->old_address,
		 mapping->old_size_bytes, mapping->old_time_ns, backtrace->in_allocator, text->str);
}

static void put_event(struct log_writer *writer, struct logged_program *program,
		      const struct event *event, struct backtrace *backtrace)
{
	static const struct backtrace none;

	if (log_event_changes_memory(event->kind) && program->exited) {
		put_loss(writer, program, event->time_ns, log_loss_of(event));
	} else if (log_event_changes_memory(event->kind)) {
		if (backtrace)
			put_code(writer, program, backtrace, event->time_ns);
		(event_is_of_mapping(event->kind) ? put_mapping : put_block)(writer, program, event,
									     backtrace ?: &none);
	} else if (event->kind == EVENT_LOSS) {
		put_loss(writer, program, event->time_ns, event->loss);
	} else if (event->kind == EVENT_THREAD) {
		put_fact(writer, program, event->time_ns, LOG_THREAD, "%u %d %d %.15s", event->tid,
			 event->thread.exited, event->thread.alone, event->thread.name);
	} else if (event->kind == EVENT_TICK) {
		put_fact(writer, program, event->time_ns, LOG_MEMORY,
			 "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, event->memory.rss_bytes,
			 event->memory.anon_bytes, event->memory.shared_bytes,
			 event->memory.unmapped_memfd_bytes);
	} else if (event->kind == EVENT_OLDER_MAPPING) {
		put_fact(writer, program, event->time_ns, LOG_OLDER, "%" PRIu64 " %" PRIu64 " %d",
			 event->mapping.address, event->mapping.size_bytes, event->mapping.kind);
	} else if (event->kind == EVENT_RESIDENT) {
		put_fact(writer, program, event->time_ns, LOG_RESIDENT,
			 "%" PRIu64 " %" PRIu64 " %" PRIu64, event->resident.address,
			 event->resident.size_bytes, event->resident.resident_bytes);
	} else if (event->kind == EVENT_PAUSE) {
		put_fact(writer, program, event->time_ns, LOG_PAUSE, "%" PRIu64, event->paused_ns);
	} else if (event->kind == EVENT_END) {
		put_fact(writer, program, event->time_ns, LOG_END, "%d %d", event->end.reason,
			 event->end.status + 1);
		if (!event_end_lives_on(event))
			put_exit(writer, program, event->time_ns);
		g_hash_table_remove_all(program->backtraces);
	}
}

struct count_writer {
	struct log_writer *writer;
	const struct logged_program *program;
	uint64_t time_ns;
};

static void put_row(void *context, const char *id, const char *text)
{
	const struct count_writer *rows = context;
	put_fact(rows->writer, rows->program, rows->time_ns, id, "%s", text);
}

static void put_entry(struct log_writer *writer, struct logged_program *program,
		      const struct log_entry *entry, struct backtrace *backtrace)
{
	if (entry->kind == ENTRY_EVENT)
		put_event(writer, program, &entry->event, backtrace);
	else if (entry->kind == ENTRY_BEGIN)
		announce(writer, program);
	else if (entry->kind == ENTRY_WARNING)
		put_fact(writer, program, entry->time_ns, LOG_WARNING, "%s", entry->warning);
	else if (entry->kind == ENTRY_COUNT)
		logged_count_write(entry->count, put_row,
				   &(struct count_writer){ writer, program, entry->time_ns });
}

/* False if it has to wait. */
static bool try_to_put(struct log_writer *writer, const struct log_entry *entry, uint64_t due_ns)
{
	if (entry->kind == ENTRY_NONE || entry->kind == ENTRY_STACK)
		return true;

	struct logged_program *program = program_of(writer, entry);
	bool undecided = entry->kind == ENTRY_EVENT && entry->undecided;
	uint64_t stack_id = stack_id_of(entry);
	struct backtrace *backtrace =
		stack_id ? g_hash_table_lookup(program->backtraces, &stack_id) : NULL;
	if (entry->time_ns > due_ns &&
	    (undecided || (stack_id && !backtrace) || !program->name.command_line))
		return false;

	if (undecided)
		g_hash_table_remove(program->releases, GUINT_TO_POINTER(entry->event.tid));
	if (!writer->failure)
		put_entry(writer, program, entry, backtrace);
	if (stack_id & STACK_ID_ONE_OFF) {
		g_hash_table_remove(program->one_offs, GSIZE_TO_POINTER(stack_id));
		g_hash_table_remove(program->backtraces, &stack_id);
	}
	return true;
}

size_t log_entry_bytes(const struct log_entry *entry)
{
	if (entry->kind == ENTRY_COUNT)
		return sizeof(*entry) + kind_count_bytes(entry->count->count);
	return sizeof(*entry) +
	       (entry->kind == ENTRY_STACK ? entry->stack.depth * sizeof(struct frame) : 0);
}

size_t log_writer_add(struct log_writer *writer, GArray *batch, uint64_t due_ns)
{
	size_t bytes = 0;

	FOR_EACH(struct log_entry, entry, batch)
		note(writer, entry);
	g_queue_push_tail(&writer->batches, batch);

	while ((batch = g_queue_peek_head(&writer->batches))) {
		for (; writer->written < batch->len; writer->written++) {
			const struct log_entry *entry =
				&g_array_index(batch, struct log_entry, writer->written);
			if (!try_to_put(writer, entry, due_ns))
				return bytes;
			bytes += log_entry_bytes(entry);
		}
		g_array_unref(g_queue_pop_head(&writer->batches));
		writer->written = 0;
	}
	return bytes;
}

struct log_writer *log_writer_new(int fd, const struct coverage *coverage)
{
	SysprofCaptureWriter *frames = sysprof_capture_writer_new_from_fd(fd, WRITE_BUFFER_BYTES);
	if (!frames)
		return NULL;

	struct log_writer *writer =
		NEW(struct log_writer, .coverage = *coverage, .frames = frames,
		    .programs = g_hash_table_new_full(NULL, NULL, NULL, free_program),
		    .by_pid = g_hash_table_new(NULL, NULL));
	put_fact(writer, NULL, clock_now_ns(), LOG_BEGIN, "%d", LOG_VERSION);
	return writer;
}

int log_writer_finish(struct log_writer *writer)
{
	put_fact(writer, NULL, clock_now_ns(), LOG_FINISH, "%s", "");
	check(writer, sysprof_capture_writer_flush(writer->frames));
	return writer->failure;
}

void log_writer_free(struct log_writer *writer)
{
	sysprof_capture_writer_unref(writer->frames);
	g_hash_table_unref(writer->programs);
	g_hash_table_unref(writer->by_pid);
	g_free(writer);
}
