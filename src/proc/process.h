/* proc/process.h: a handle on one process, which never comes to mean another with the same pid.
 * Any thread may use it. Once the process is gone, reads fail. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct process;

/* Refuses what cannot be profiled at all: threads, kernel threads, zombies, heapwatch itself. */
int process_open(uint32_t pid, struct error *err, struct process **out);
struct process *process_ref(struct process *process);
void process_unref(struct process *process); /* accepts NULL */
DEFINE_AUTO(struct process, process_unref)

uint32_t process_pid(const struct process *process);
uint32_t process_own_pid(const struct process *process); /* in its own namespace */
bool process_has_ended(const struct process *process);

/* Sends SIGCONT. */
void process_continue(const struct process *process);
bool process_can_continue(const struct process *process);

/* The main thread or, once that has left, the oldest other one. 0 if there is none. */
uint32_t process_live_tid(struct process *process);

/* Opens a name under /proc/PID, through a live thread: a main thread that has left has no maps,
 * root or memory. Returns a descriptor or a negative errno. */
int process_open_file(struct process *process, const char *name, int flags);
char *process_read_file(struct process *process, const char *name, size_t *length); /* or NULL */
char *process_read_maps(struct process *process); /* all of them, or NULL */

/* Its root directory now or, if it is gone, when it was opened. The caller closes it. */
int process_open_root(struct process *process);

struct process_status {
	char comm[16];
	uint32_t ppid;
	uint32_t threads;
	bool seccomp;
	uint64_t rss_bytes;
	uint64_t anon_bytes;   /* resident or swapped */
	uint64_t shared_bytes; /* resident shared memory */
};

bool process_status(struct process *process, struct process_status *out);
char **process_cmdline(struct process *process); /* or NULL */
bool process_cpu_time(const struct process *process, uint64_t *ns);
int64_t process_started_unix_ns(const struct process *process);

void process_each_thread(struct process *process,
			 void (*visit)(uint32_t tid, const char *name, void *context),
			 void *context);
