/* event_log/log_writer.h: turns an event log's entries into frames. For one thread at a time.
 * Private to this folder. */
#pragma once
#include "profile/event.h"

struct log_entry {
	enum {
		ENTRY_EVENT,
		ENTRY_BEGIN,   /* block.address is the pid, and block.size_bytes from_start */
		ENTRY_NAME,    /* the ppid and comm, a NUL, and the command line */
		ENTRY_WARNING, /* a sentence */
		ENTRY_VOID,
	} kind;
	bool undecided;	 /* a release whose result has not come */
	bool gone;	 /* the allocator has freed that block itself */
	uint32_t module; /* of EVENT_CODE, as frames number it */
	struct event event;
	void *data; /* owned: a stack's frames, or a text; for code, the build id, a space and the
		       path */
};

GArray *log_entries_new(void);

/* About what it takes in memory until it is written. */
size_t log_entry_bytes(const struct log_entry *entry);

static inline bool log_event_allocates(const struct event *event)
{
	return event->kind == EVENT_ALLOC || event->kind == EVENT_RESIZED;
}

static inline bool log_event_maps(const struct event *event)
{
	return event->kind >= EVENT_MAP && event->kind <= EVENT_REMAP;
}

/* What it costs a profile to leave out this block or mapping event. */
struct loss_event log_loss_of(const struct event *event);

struct log_writer;

/* Takes the descriptor. NULL, with errno set, if the header cannot be written. */
struct log_writer *log_writer_new(int fd, const struct coverage *coverage);
void log_writer_free(struct log_writer *writer);

/* Takes the batch, and writes as far as it can: only entries stamped after `due_ns` wait for
 * others. Returns the bytes of those that it is done with. */
size_t log_writer_add(struct log_writer *writer, GArray *batch, uint64_t due_ns);

/* Returns the first failure, as a negative errno. */
int log_writer_finish(struct log_writer *writer);
