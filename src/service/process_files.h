/* service/process_files.h: one process's files in the state directory, and its journal entries. */
#pragma once
#include "capture/writer.h"
#include "service/growth_alarms.h"

struct process_files {
	char *watch;
	char *stem;
	char *base_path;	       /* of the stem */
	struct capture_writer *writer; /* or NULL */
	struct growth_alarms *alarms;

	/* The ended process, until all three of its files are written. */
	struct snapshot *unsaved;
	bool has_text;
	bool has_capture;
	bool has_page;

	bool was_dropped; /* its capture has had to start again, for lack of room */
};

struct process_files *process_files_new(const char *directory, const char *watch, const char *stem);
void process_files_free(struct process_files *files);

/* Adds to the capture. Once the process has ended, it also writes the reports. The journal gets its
 * entries whether or not that works. */
int process_files_add(struct process_files *files, struct process_snapshot *process,
		      int64_t wall_time_ns, struct error *err);

/* Writes what is still missing of an `unsaved` one. */
int process_files_save_again(struct process_files *files, struct error *err);

/* Lets go of the capture. The next snapshot starts a new one. */
void process_files_close_capture(struct process_files *files);
