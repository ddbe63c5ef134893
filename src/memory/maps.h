/* memory/maps.h: what a process has mapped right now. */
#pragma once
#include "proc/process.h"

struct map_entry {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	bool is_writable;
	bool is_executable;
	bool is_shared;
	bool is_code; /* executable, and backed by a file that may be a program */
	char *path;   /* or NULL; as heapwatch sees it, without " (deleted)" */
};

/* struct map_entry, in address order. Empty if the process is gone. */
GArray *maps_read(struct process *process);
GArray *maps_parse(const char *text);

/* Opens the very file that is mapped over exactly this range, even if it has been deleted.
 * Returns a descriptor or a negative errno. */
int maps_open_file(struct process *process, uint64_t start, uint64_t end);
