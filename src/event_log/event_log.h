/* event_log/event_log.h: writes every allocation and free in Sysprof's capture format.
 * Any thread may add, and never waits for the disk: past the buffer's limit, events are dropped
 * and the log says so. A `program` is a number for one program in one process. */
#pragma once
#include "base/error.h"
#include "profile/profile.h"

struct event_log;

int event_log_open(const char *path, const struct coverage *coverage, size_t buffer_bytes,
		   struct error *err, struct event_log **out);

/* Writes what is left, and puts the file in its place. Nothing is added afterwards. */
int event_log_finish(struct event_log *log, struct error *err);
void event_log_free(struct event_log *log);
DEFINE_AUTO(struct event_log, event_log_free)

/* Before the program's events. */
void event_log_begin(struct event_log *log, uint32_t program, uint32_t pid, uint64_t time_ns,
		     bool from_start);

/* Its ppid, comm and command line. The program's events wait for this. */
void event_log_name(struct event_log *log, uint32_t program, const struct process_snapshot *facts);
void event_log_warn(struct event_log *log, uint32_t program, const char *sentence,
		    uint64_t time_ns);

/* Before the stacks that need it. */
void event_log_code(struct event_log *log, uint32_t program, uint32_t module,
		    const struct code_event *code, const char *build_id);

/* For a frame in no file: before the stacks that have it, unless its offset is its address. */
void event_log_symbol(struct event_log *log, uint32_t program, const struct frame *frame,
		      const char *module_path, const struct symbol *symbol);

/* A look's finished count, whose stacks and time are those of `profile`. Call it from the thread
 * that has the profile. */
void event_log_count(struct event_log *log, uint32_t program, struct kind_count *count,
		     const struct profile *profile);

/* The event's pid is the program. */
void event_log_add(struct event_log *log, const struct event *event);
