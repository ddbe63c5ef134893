/* event_log/log_writer.h: turns an event log's entries into frames. For one thread at a time.
 * Private to this folder. */
#pragma once
#include "event_log/log_kinds.h"
#include "event_log/log_symbols.h"

/* A file that is mapped executable. One allocation, which includes the texts. */
struct logged_code {
	uint32_t module; /* as frames number it */
	bool shown;	 /* its map frame is written, and no later one overlaps it */
	struct code_event range;
	char build_id[];
};

struct logged_code *logged_code_new(uint32_t module, struct code_event range, const char *build_id);

/* It owns what it points to. */
struct log_entry {
	enum {
		ENTRY_NONE, /* there is nothing to write after all */
		ENTRY_BEGIN,
		ENTRY_NAME,
		ENTRY_WARNING,
		ENTRY_CODE,
		ENTRY_SYMBOL,
		ENTRY_STACK,
		ENTRY_COUNT,
		ENTRY_EVENT, /* of any kind but EVENT_STACK */
	} kind;
	uint32_t program;
	uint64_t time_ns;
	union {
		struct {
			uint32_t pid;
			bool from_start;
		} begin;
		struct logged_name {
			char *ppid_and_comm;
			char *command_line;
		} name;
		char *warning;
		struct logged_code *code;
		struct logged_symbol *symbol;
		struct stack_event stack;
		struct logged_count *count;
		struct {
			struct event event;
			bool undecided; /* a release whose result has not come */
			bool gone;	/* the allocator has freed that block itself */
		};
	};
};

void log_entry_clear(struct log_entry *entry);
GArray *log_entries_new(void);

/* About what it takes in memory until it is written. */
size_t log_entry_bytes(const struct log_entry *entry);

/* Whether it becomes an allocation frame or a mapping's. These are most of a log. */
static inline bool log_event_changes_memory(enum event_kind kind)
{
	return event_is_of_mapping(kind) ||
	       (event_is_of_block(kind) && kind != EVENT_RESIZED_AWAY &&
		kind != EVENT_RESIZE_FAILED);
}

/* What it costs a profile to leave out this block or mapping event. */
struct loss_event log_loss_of(const struct event *event);

/* Takes ownership of `fd`. NULL, with errno set, if the header cannot be written. */
struct log_writer *log_writer_new(int fd, const struct coverage *coverage);
void log_writer_free(struct log_writer *writer);

/* Takes ownership of `batch`, and writes as far as it can: only entries stamped after `due_ns` wait
 * for others. Returns the bytes of those that it is done with. */
size_t log_writer_add(struct log_writer *writer, GArray *batch, uint64_t due_ns);

/* Returns the first failure, as a negative errno. */
int log_writer_finish(struct log_writer *writer);
