/* A frame needs its backtrace, which may come later, and a release is a free only if its resize
 * succeeds. So each entry is noted when it arrives, and written once that much is known. */
#include "store/event_log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sysprof-capture.h>

#include "base/clock.h"
#include "store/draft.h"
#include "store/log_format.h"

#define BATCH_US 20000
#define PATIENCE_NS (10 * NS_PER_S)
#define WRITE_BUFFER_BYTES (1 << 20)
#define LONGEST_TEXT 4096

struct entry {
	enum {
		ENTRY_EVENT,
		ENTRY_BEGIN, /* block.address is the pid, and block.size_bytes from_start */
		ENTRY_NAME,
		ENTRY_VOID,
	} kind;
	bool undecided; /* a release whose result has not come */
	bool gone;	/* the allocator has freed that block itself */
	struct event event;
	void *data; /* owned: a text, or a struct backtrace */
};

struct backtrace {
	uint64_t id;
	guint code_count; /* the program's code events before it */
	uint32_t length;
	uint64_t words[];
};

struct program {
	uint32_t number;
	uint32_t pid;
	uint64_t start_ns;
	bool from_start;
	bool announced;
	bool exited; /* its pid may be another program's now */
	char *cmdline;
	GArray *code; /* struct entry */
	guint code_written;
	GHashTable *backtraces;
	GHashTable *releases; /* tid -> its undecided entry */
};

struct event_log {
	GMutex lock;
	GArray *incoming;
	GHashTable *drops; /* program -> struct loss_event */
	size_t buffer_bytes;
	size_t held_bytes;
	bool closing;

	/* The thread's. */
	GThread *thread;
	struct coverage coverage;
	struct draft *draft;
	SysprofCaptureWriter *writer;
	int failure;
	GQueue batches;
	guint written; /* of the first batch */
	GHashTable *programs;
	GHashTable *by_pid;
};

static void clear_entry(void *entry)
{
	g_free(((struct entry *)entry)->data);
}

static GArray *entries_new(void)
{
	GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
	g_array_set_clear_func(entries, clear_entry);
	return entries;
}

static void free_program(void *data)
{
	struct program *program = data;
	g_free(program->cmdline);
	g_array_unref(program->code);
	g_hash_table_unref(program->backtraces);
	g_hash_table_unref(program->releases);
	g_free(program);
}

static void begin_program(struct event_log *log, const struct event *event)
{
	struct program *program = g_new(struct program, 1);
	*program = (struct program){
		.number = event->pid,
		.pid = event->block.address,
		.start_ns = event->time_ns,
		.from_start = event->block.size_bytes,
		.code = entries_new(),
		.backtraces = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
		.releases = g_hash_table_new(NULL, NULL),
	};
	g_hash_table_insert(log->programs, GUINT_TO_POINTER(program->number), program);
}

static void note_block(struct program *program, struct entry *entry)
{
	const struct event *event = &entry->event;
	void *tid = GUINT_TO_POINTER(event->tid);
	struct entry *release = g_hash_table_lookup(program->releases, tid);

	if (release && event->kind == EVENT_FREE &&
	    event->block.address == release->event.block.address) {
		release->gone = true;
		entry->kind = ENTRY_VOID;
	} else if (release) {
		if (event->kind == EVENT_RESIZE_FAILED && !release->gone)
			release->kind = ENTRY_VOID;
		release->undecided = false;
		g_hash_table_remove(program->releases, tid);
	}
	entry->undecided = event->kind == EVENT_RELEASE;
	if (entry->undecided)
		g_hash_table_insert(program->releases, tid, entry);
}

static struct program *program_of(const struct event_log *log, const struct entry *entry)
{
	return g_hash_table_lookup(log->programs, GUINT_TO_POINTER(entry->event.pid));
}

static void note(struct event_log *log, struct entry *entry)
{
	struct program *program = program_of(log, entry);
	enum event_kind kind = entry->event.kind;

	if (entry->kind == ENTRY_BEGIN) {
		begin_program(log, &entry->event);
	} else if (entry->kind == ENTRY_NAME) {
		g_free(program->cmdline);
		program->cmdline = MOVE(entry->data);
	} else if (kind == EVENT_CODE) {
		g_array_append_vals(program->code, entry, 1);
		entry->data = NULL;
	} else if (kind == EVENT_STACK) {
		struct backtrace *backtrace = MOVE(entry->data);
		backtrace->code_count = program->code->len;
		g_hash_table_replace(program->backtraces, &backtrace->id, backtrace);
	} else if (kind <= EVENT_RESIZE_FAILED && kind != EVENT_DEFERRED_FREE) {
		note_block(program, entry);
	}
}

static void check(struct event_log *log, bool written)
{
	if (!written && !log->failure)
		log->failure = errno ? -errno : -EIO;
}

G_GNUC_PRINTF(5, 6)
static void put_fact(struct event_log *log, const struct program *program, uint64_t time_ns,
		     const char *id, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *rest = g_strdup_vprintf(fmt, args);
	va_end(args);
	g_autofree char *text = g_strdup_printf("%u %s", program ? program->number : 0, rest);

	check(log, sysprof_capture_writer_add_metadata(log->writer, (int64_t)time_ns, -1,
						       program ? (int32_t)program->pid : -1, id,
						       text, -1));
}

static void put_exit(struct event_log *log, struct program *program, uint64_t time_ns)
{
	if (!program || program->exited)
		return;
	program->exited = true;
	g_hash_table_remove(log->by_pid, GUINT_TO_POINTER(program->pid));
	check(log, sysprof_capture_writer_add_exit(log->writer, (int64_t)time_ns, -1,
						   (int32_t)program->pid));
}

static void announce(struct event_log *log, struct program *program)
{
	void *pid = GUINT_TO_POINTER(program->pid);

	put_exit(log, g_hash_table_lookup(log->by_pid, pid), program->start_ns);
	g_hash_table_insert(log->by_pid, pid, program);
	program->announced = true;
	put_fact(log, program, program->start_ns, LOG_PROGRAM, "%d %" PRIu64 " %" PRIu64,
		 program->from_start, log->coverage.min_size_bytes, log->coverage.max_size_bytes);
	check(log,
	      sysprof_capture_writer_add_process(log->writer, (int64_t)program->start_ns, -1,
						 (int32_t)program->pid, program->cmdline ?: ""));
}

static void put_code(struct event_log *log, struct program *program, guint count, uint64_t time_ns)
{
	while (program->code_written < count) {
		const struct entry *entry =
			&g_array_index(program->code, struct entry, program->code_written++);
		const struct code_event *code = &entry->event.code;
		const char *path = strchr(entry->data, ' ') + 1;

		put_fact(log, program, time_ns, LOG_BUILD, "%.*s",
			 (int)(path - 1 - (char *)entry->data), (char *)entry->data);
		check(log, sysprof_capture_writer_add_map(
				   log->writer, (int64_t)time_ns, -1, (int32_t)program->pid,
				   code->start, code->end, code->file_offset, code->inode, path));
	}
}

static void put_loss(struct event_log *log, const struct program *program, uint64_t time_ns,
		     struct loss_event loss)
{
	put_fact(log, program, time_ns, LOG_LOSS, "%" PRIu64 " %" PRIu64 " %" PRIu64,
		 loss.dropped_allocs, loss.dropped_frees, loss.uncertain_before_ns);
}

static bool allocates(const struct event *event)
{
	return event->kind == EVENT_ALLOC || event->kind == EVENT_RESIZED;
}

static void put_block(struct event_log *log, struct program *program, const struct event *event,
		      const struct backtrace *backtrace)
{
	static const uint64_t none;

	if (program->exited) {
		put_loss(log, program, event->time_ns,
			 allocates(event)
				 ? (struct loss_event){ .dropped_allocs = 1 }
				 : (struct loss_event){ .dropped_frees = 1,
							.uncertain_before_ns = event->time_ns });
		return;
	}
	if (backtrace)
		put_code(log, program, backtrace->code_count, event->time_ns);
	check(log,
	      sysprof_capture_writer_add_allocation_copy(
		      log->writer, (int64_t)event->time_ns,
		      event->kind == EVENT_DEFERRED_FREE ? -1 : (int)event->cpu,
		      (int32_t)program->pid, (int32_t)event->tid, event->block.address,
		      allocates(event) ? (int64_t)MAX(event->block.size_bytes, 1) : 0,
		      backtrace ? backtrace->words : &none, backtrace ? backtrace->length : 0));
	if (backtrace && event->block.stack_id & STACK_ID_ONE_OFF)
		g_hash_table_remove(program->backtraces, &event->block.stack_id);
}

/* False if it has to wait, which only entries after `due_ns` do. */
static bool put(struct event_log *log, const struct entry *entry, uint64_t due_ns)
{
	const struct event *event = &entry->event;
	if (entry->kind != ENTRY_EVENT || event->kind == EVENT_CODE || event->kind == EVENT_STACK)
		return true;

	struct program *program = program_of(log, entry);
	const struct backtrace *backtrace =
		allocates(event) ? g_hash_table_lookup(program->backtraces, &event->block.stack_id)
				 : NULL;
	if (event->time_ns > due_ns &&
	    (entry->undecided || (allocates(event) && !backtrace) || !program->cmdline))
		return false;
	if (entry->undecided)
		g_hash_table_remove(program->releases, GUINT_TO_POINTER(event->tid));
	if (log->failure)
		return true;
	if (!program->announced)
		announce(log, program);

	if (event->kind <= EVENT_RESIZED) {
		put_block(log, program, event, backtrace);
	} else if (event->kind == EVENT_LOSS) {
		put_loss(log, program, event->time_ns, event->loss);
	} else if (event->kind == EVENT_THREAD) {
		put_fact(log, program, event->time_ns, LOG_THREAD, "%u %d %.15s", event->tid,
			 event->thread.exited, event->thread.name);
	} else if (event->kind == EVENT_TICK) {
		put_fact(log, program, event->time_ns, LOG_MEMORY, "%" PRIu64 " %" PRIu64,
			 event->memory.rss_bytes, event->memory.anon_bytes);
	} else if (event->kind == EVENT_END) {
		put_fact(log, program, event->time_ns, LOG_END, "%s", (char *)entry->data);
		put_exit(log, program, event->time_ns);
		g_hash_table_remove_all(program->backtraces);
	}
	return true;
}

static size_t cost_of(const struct entry *entry)
{
	bool is_stack = entry->kind != ENTRY_VOID && entry->event.kind == EVENT_STACK;
	return sizeof(*entry) + (is_stack ? entry->event.stack.depth * sizeof(uint64_t) : 0);
}

/* Returns the bytes of the buffer that are free again. */
static size_t put_ready(struct event_log *log, uint64_t due_ns)
{
	size_t bytes = 0;

	for (GArray *batch; (batch = g_queue_peek_head(&log->batches));) {
		for (; log->written < batch->len; log->written++) {
			const struct entry *entry =
				&g_array_index(batch, struct entry, log->written);
			if (!put(log, entry, due_ns))
				return bytes;
			bytes += cost_of(entry);
		}
		g_array_unref(g_queue_pop_head(&log->batches));
		log->written = 0;
	}
	return bytes;
}

/* The lock is held. */
static void append(struct event_log *log, const struct entry *entry)
{
	log->held_bytes += cost_of(entry);
	g_array_append_vals(log->incoming, entry, 1);
}

static gboolean admit_drops(void *program, void *loss, void *log)
{
	append(log, &(struct entry){ .event = { EVENT_LOSS, GPOINTER_TO_UINT(program),
						.time_ns = clock_now_ns(),
						.loss = *(struct loss_event *)loss } });
	return TRUE;
}

static void *run(void *argument)
{
	struct event_log *log = argument;
	size_t freed_bytes = 0;

	for (bool closing = false; !closing;) {
		g_usleep(BATCH_US);
		g_mutex_lock(&log->lock);
		g_hash_table_foreach_remove(log->drops, admit_drops, log);
		GArray *batch = log->incoming;
		log->incoming = entries_new();
		closing = log->closing;
		g_mutex_unlock(&log->lock);

		for (guint i = 0; i < batch->len; i++)
			note(log, &g_array_index(batch, struct entry, i));
		g_queue_push_tail(&log->batches, batch);
		uint64_t due_ns = MAX(clock_now_ns(), PATIENCE_NS) - PATIENCE_NS;
		freed_bytes = put_ready(log, closing ? UINT64_MAX : due_ns);

		g_mutex_lock(&log->lock);
		log->held_bytes -= freed_bytes;
		g_mutex_unlock(&log->lock);
	}
	return NULL;
}

/* A dropped release counts as a lost free. */
static void drop(struct event_log *log, const struct event *event)
{
	struct loss_event *loss = g_hash_table_lookup(log->drops, GUINT_TO_POINTER(event->pid));
	if (!loss) {
		loss = g_new0(struct loss_event, 1);
		g_hash_table_insert(log->drops, GUINT_TO_POINTER(event->pid), loss);
	}
	if (allocates(event)) {
		loss->dropped_allocs++;
	} else {
		loss->dropped_frees++;
		loss->uncertain_before_ns = MAX(loss->uncertain_before_ns, event->time_ns);
	}
}

/* Stacks have room of their own, as the entries that fill the buffer may be waiting for them. */
static void push(struct event_log *log, struct entry entry)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	enum event_kind kind = entry.event.kind;

	if (entry.kind == ENTRY_EVENT && kind <= EVENT_RESIZED &&
	    log->held_bytes > log->buffer_bytes / 2) {
		drop(log, &entry.event);
	} else if (log->closing || (kind == EVENT_STACK && log->held_bytes > log->buffer_bytes)) {
		clear_entry(&entry);
	} else {
		if (kind == EVENT_END)
			g_hash_table_foreach_remove(log->drops, admit_drops, log);
		append(log, &entry);
	}
}

void event_log_begin(struct event_log *log, uint32_t program, uint32_t pid, uint64_t time_ns,
		     bool from_start)
{
	push(log, (struct entry){ ENTRY_BEGIN, .event = { .pid = program,
							  .time_ns = time_ns,
							  .block = { pid, from_start, 0 } } });
}

void event_log_name(struct event_log *log, uint32_t program, const char *cmdline)
{
	push(log, (struct entry){ ENTRY_NAME, .event.pid = program,
				  .data = g_strndup(cmdline, LONGEST_TEXT) });
}

void event_log_code(struct event_log *log, uint32_t program, const struct code_event *code,
		    const char *build_id)
{
	push(log, (struct entry){ .event = { EVENT_CODE, program, .code = *code },
				  .data = g_strdup_printf("%s %.*s", build_id ?: "", LONGEST_TEXT,
							  code->path) });
}

static struct backtrace *backtrace_of(const struct stack_event *stack)
{
	struct backtrace *backtrace =
		g_malloc(sizeof(*backtrace) + (stack->depth + 1) * sizeof(uint64_t));

	backtrace->id = stack->id;
	backtrace->length = stack->depth + (stack->end != STACK_COMPLETE);
	for (uint32_t i = 0; i < stack->depth; i++)
		backtrace->words[i] = stack->frames[i].address + 1;
	backtrace->words[stack->depth] = stack->end;
	return backtrace;
}

void event_log_add(struct event_log *log, const struct event *event,
		   const struct process_snapshot *facts)
{
	struct entry entry = { .event = *event };

	if (event->kind == EVENT_STACK)
		entry.data = backtrace_of(&event->stack);
	else if (event->kind == EVENT_END)
		entry.data = g_strdup_printf("%d %d %s", facts->end.reason, facts->end.status + 1,
					     facts->comm ?: "");
	if (event->kind != EVENT_MAP && event->kind != EVENT_UNMAP && event->kind != EVENT_REMAP)
		push(log, entry);
}

int event_log_open(const char *path, const struct coverage *coverage, size_t buffer_bytes,
		   struct error *err, struct event_log **out)
{
	AUTO(draft_discard) struct draft *draft = NULL;
	if (draft_is_stream(path))
		return error_set(err, -ESPIPE, "%s is a pipe or device; an event log needs a file",
				 path);
	int rc = draft_begin(path, err, &draft);
	if (rc < 0)
		return rc;

	int fd = fcntl(fileno(draft->file), F_DUPFD_CLOEXEC, 0);
	SysprofCaptureWriter *writer = sysprof_capture_writer_new_from_fd(fd, WRITE_BUFFER_BYTES);
	if (!writer)
		return draft_cannot_write(path, errno ? -errno : -EIO, err);

	struct event_log *log = g_new(struct event_log, 1);
	*log = (struct event_log){
		.incoming = entries_new(),
		.drops = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.buffer_bytes = buffer_bytes,
		.coverage = *coverage,
		.draft = MOVE(draft),
		.writer = writer,
		.programs = g_hash_table_new_full(NULL, NULL, NULL, free_program),
		.by_pid = g_hash_table_new(NULL, NULL),
	};
	g_mutex_init(&log->lock);
	put_fact(log, NULL, clock_now_ns(), LOG_BEGIN, "%d", LOG_VERSION);
	log->thread = g_thread_new("event-log", run, log);
	*out = log;
	return 0;
}

static void stop(struct event_log *log)
{
	g_mutex_lock(&log->lock);
	log->closing = true;
	g_mutex_unlock(&log->lock);
	if (log->thread)
		g_thread_join(MOVE(log->thread));
}

int event_log_finish(struct event_log *log, struct error *err)
{
	stop(log);
	put_fact(log, NULL, clock_now_ns(), LOG_FINISH, "%s", "");
	check(log, sysprof_capture_writer_flush(log->writer));
	if (log->failure)
		return draft_cannot_write(log->draft->given_path, log->failure, err);
	return draft_publish(log->draft, err);
}

void event_log_free(struct event_log *log)
{
	stop(log);
	sysprof_capture_writer_unref(log->writer);
	draft_discard(log->draft);
	g_array_unref(log->incoming);
	g_hash_table_unref(log->drops);
	g_hash_table_unref(log->programs);
	g_hash_table_unref(log->by_pid);
	g_mutex_clear(&log->lock);
	g_free(log);
}
