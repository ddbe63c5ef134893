/* core/notes.h: what a core's notes say of its process. Private to this folder. */
#pragma once
#include "base/cleanup.h"
#include "ptrace/tracee.h"
#include "symbols/file_view.h"

struct core_mapping {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	uint64_t file_offset;
	const char *path; /* as /proc/PID/maps has it */
};

/* It borrows the bytes of the notes. */
struct core_notes {
	GArray *mappings; /* struct core_mapping: of files, in address order and with no overlaps */
	struct bytes auxv; /* the auxiliary vector */
	char *arguments;   /* the start of the command line, with spaces between; or NULL */

	/* As in struct core_file, but `comm` may be NULL. */
	GArray *threads;
	uint32_t pid;
	uint32_t ppid;
	char *comm;
	int signal;
};

struct core_notes *core_notes_read(struct bytes all);
void core_notes_free(struct core_notes *notes);
DEFINE_AUTO(struct core_notes, core_notes_free)

uint64_t core_notes_auxv(const struct core_notes *notes, uint64_t key); /* AT_*; 0 if it has none */
