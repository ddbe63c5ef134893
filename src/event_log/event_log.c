#include "event_log/event_log.h"

#include <errno.h>
#include <fcntl.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "event_log/log_format.h"
#include "event_log/log_writer.h"

#define BATCH_US 20000
/* How long an event waits for its backtrace or its result. */
#define PATIENCE_NS (10 * NS_PER_S)

struct event_log {
	GMutex lock;
	GArray *incoming;
	GHashTable *drops; /* program -> struct loss_event */
	size_t buffer_bytes;
	size_t held_bytes;
	bool closing;

	/* The thread's. */
	GThread *thread;
	struct atomic_file *output;
	struct log_writer *writer;
};

/* The lock is held. */
static void append(struct event_log *log, const struct log_entry *entry)
{
	log->held_bytes += log_entry_bytes(entry);
	g_array_append_vals(log->incoming, entry, 1);
}

static gboolean admit_drops(void *program, void *loss, void *log)
{
	struct event event = { EVENT_LOSS, .time_ns = clock_now_ns(),
			       .loss = *(struct loss_event *)loss };
	append(log, &(struct log_entry){ ENTRY_EVENT, GPOINTER_TO_UINT(program), event.time_ns,
					 .event = event });
	return TRUE;
}

static void *run(void *argument)
{
	struct event_log *log = argument;

	for (bool closing = false; !closing;) {
		g_usleep(BATCH_US);
		g_mutex_lock(&log->lock);
		g_hash_table_foreach_remove(log->drops, admit_drops, log);
		GArray *batch = log->incoming;
		log->incoming = log_entries_new();
		closing = log->closing;
		g_mutex_unlock(&log->lock);

		uint64_t due_ns = MAX(clock_now_ns(), PATIENCE_NS) - PATIENCE_NS;
		size_t bytes = log_writer_add(log->writer, batch, closing ? UINT64_MAX : due_ns);

		g_mutex_lock(&log->lock);
		log->held_bytes -= bytes;
		g_mutex_unlock(&log->lock);
	}
	return NULL;
}

static void drop(struct event_log *log, const struct event *event)
{
	struct loss_event *sum = g_hash_table_lookup(log->drops, GUINT_TO_POINTER(event->pid));
	struct loss_event loss = log_loss_of(event);

	if (!sum) {
		sum = g_new0(struct loss_event, 1);
		g_hash_table_insert(log->drops, GUINT_TO_POINTER(event->pid), sum);
	}
	sum->dropped_allocs += loss.dropped_allocs;
	sum->dropped_frees += loss.dropped_frees;
	sum->dropped_mappings += loss.dropped_mappings;
	sum->uncertain_before_ns = MAX(sum->uncertain_before_ns, loss.uncertain_before_ns);
}

/* Stacks have room of their own, as the entries that fill the buffer may be waiting for them. A
 * count leaves room for events, since a verdict can do without one look. */
static bool has_room_for(const struct event_log *log, const struct log_entry *entry)
{
	if (entry->kind == ENTRY_COUNT)
		return log->held_bytes + log_entry_bytes(entry) <= log->buffer_bytes / 4;
	return entry->kind != ENTRY_STACK || log->held_bytes <= log->buffer_bytes;
}

static void push(struct event_log *log, struct log_entry entry)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	if (entry.kind == ENTRY_EVENT && log_event_changes_memory(entry.event.kind) &&
	    log->held_bytes > log->buffer_bytes / 2) {
		drop(log, &entry.event);
	} else if (log->closing || !has_room_for(log, &entry)) {
		log_entry_clear(&entry);
	} else {
		if (entry.kind == ENTRY_EVENT && entry.event.kind == EVENT_END)
			g_hash_table_foreach_remove(log->drops, admit_drops, log);
		append(log, &entry);
	}
}

void event_log_begin(struct event_log *log, uint32_t program, uint32_t pid, uint64_t time_ns,
		     bool from_start)
{
	push(log,
	     (struct log_entry){ ENTRY_BEGIN, program, time_ns, .begin = { pid, from_start } });
}

/* As a shell would take it, so that a replay gets the same words back. */
static char *command_line(char **words)
{
	GString *line = g_string_new(NULL);

	for (char **word = words; *word; word++) {
		bool is_plain = **word && !strpbrk(*word, " \t\n\"'\\#");
		g_autofree char *quoted = is_plain ? NULL : g_shell_quote(*word);
		g_string_append_printf(line, "%s%s", word == words ? "" : " ", quoted ?: *word);
	}
	return g_string_free(line, FALSE);
}

void event_log_name(struct event_log *log, uint32_t program, const struct process_snapshot *facts)
{
	g_autofree char *line = command_line(facts->cmdline);
	struct logged_name name = { g_strdup_printf("%u %s", facts->ppid, facts->comm),
				    g_strndup(line, MIN(strlen(line), LOG_LONGEST_TEXT)) };
	push(log, (struct log_entry){ ENTRY_NAME, program, .name = name });
}

void event_log_warn(struct event_log *log, uint32_t program, const char *sentence, uint64_t time_ns)
{
	push(log, (struct log_entry){ ENTRY_WARNING, program, time_ns,
				      .warning = g_strndup(sentence, LOG_LONGEST_TEXT) });
}

void event_log_code(struct event_log *log, uint32_t program, uint32_t module,
		    const struct code_event *code, const char *build_id)
{
	push(log, (struct log_entry){ ENTRY_CODE, program,
				      .code = logged_code_new(module, *code, build_id ?: "") });
}

void event_log_symbol(struct event_log *log, uint32_t program, const struct frame *frame,
		      const char *module_path, const struct symbol *symbol)
{
	push(log, (struct log_entry){ ENTRY_SYMBOL, program,
				      .symbol = logged_symbol_new(frame, module_path, symbol) });
}

void event_log_add(struct event_log *log, const struct event *event)
{
	struct log_entry entry = { ENTRY_EVENT, event->pid, event->time_ns, .event = *event };

	if (event->kind == EVENT_STACK) {
		entry.kind = ENTRY_STACK;
		entry.stack = event->stack;
		entry.stack.frames =
			g_memdup2(event->stack.frames, event->stack.depth * sizeof(struct frame));
	}
	push(log, entry);
}

void event_log_count(struct event_log *log, uint32_t program, struct kind_count *count,
		     const struct profile *profile)
{
	push(log,
	     (struct log_entry){ ENTRY_COUNT, program, profile_start_ns(profile) + count->time_ns,
				 .count = logged_count_new(count, profile) });
}

int event_log_open(const char *path, const struct coverage *coverage, size_t buffer_bytes,
		   struct error *err, struct event_log **out)
{
	AUTO(atomic_file_discard) struct atomic_file *output = NULL;
	if (atomic_file_is_stream(path))
		return error_set(err, -ESPIPE, "%s is a pipe or device; an event log needs a file",
				 path);
	int rc = atomic_file_begin(path, err, &output);
	if (rc < 0)
		return rc;

	struct log_writer *writer =
		log_writer_new(fcntl(fileno(output->file), F_DUPFD_CLOEXEC, 0), coverage);
	if (!writer)
		return atomic_file_cannot_write(path, errno ? -errno : -EIO, err);

	struct event_log *log =
		NEW(struct event_log, .incoming = log_entries_new(),
		    .drops = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		    .buffer_bytes = buffer_bytes, .output = MOVE(output), .writer = writer);
	g_mutex_init(&log->lock);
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
	int rc = log_writer_finish(log->writer);
	return rc < 0 ? atomic_file_cannot_write(log->output->given_path, rc, err)
		      : atomic_file_publish(log->output, err);
}

void event_log_free(struct event_log *log)
{
	stop(log);
	log_writer_free(log->writer);
	atomic_file_discard(log->output);
	g_array_unref(log->incoming);
	g_hash_table_unref(log->drops);
	g_mutex_clear(&log->lock);
	g_free(log);
}
