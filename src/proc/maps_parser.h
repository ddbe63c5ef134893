/* proc/maps_parser.h: the text of /proc/PID/maps and /proc/PID/smaps. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct map_entry {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	char *path; /* or NULL; as heapwatch sees it, without " (deleted)" */
	bool is_writable;
	bool is_executable;
	bool is_shared;
	bool is_file; /* it has a path, and is not anonymous huge pages */
	bool is_code; /* executable, and backed by a file that may be a program */
	bool is_main_stack;
	bool is_vdso;
	bool is_named_shmem; /* anonymous shared memory whose name takes the place of its path */

	/* Only smaps tells these. */
	bool is_device;
	bool may_become_writable;
	uint64_t written_bytes; /* at most; resident or swapped */
};

/* struct map_entry, in address order, from the text of either file. NULL gives none. */
GArray *maps_parse(const char *text);
