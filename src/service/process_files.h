/* service/process_files.h: one process's files in the state directory, and its journal entries. */
#pragma once
#include "capture/writer.h"

struct dossier {
	char *watch;
	char *stem;
	char *base_path;	       /* of the stem */
	struct capture_writer *writer; /* or NULL */
	GHashTable *warned;

	/* The ended process, until all three of its files are written. */
	struct snapshot *unsaved;
	bool has_text;
	bool has_capture;
	bool has_page;

	bool was_dropped; /* its capture has had to start again, for lack of room */
};

struct dossier *dossier_new(const char *directory, const char *watch, const char *stem);
void dossier_free(struct dossier *dossier);

/* Adds to the capture. Once the process has ended, it also writes the reports. The journal gets its
 * entries whether or not that works. */
int dossier_add(struct dossier *dossier, struct process_snapshot *process, int64_t wall_time_ns,
		struct error *err);

/* Writes what is still missing of an `unsaved` one. */
int dossier_save_again(struct dossier *dossier, struct error *err);

/* Lets go of the capture. The next snapshot starts a new one. */
void dossier_close_capture(struct dossier *dossier);
