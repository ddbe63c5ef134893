/* proc/maps_parser.h: the text of /proc/PID/maps and /proc/PID/smaps. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MEMFD_PREFIX "/memfd:"

struct map_entry {
	uint64_t start; /* these two come first, as in a struct span */
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	char *path; /* or NULL; as heapwatch sees it, without " (deleted)" */
	bool is_accessible;
	bool is_writable;
	bool is_executable;
	bool is_shared;
	bool is_file; /* it has a path, and is not anonymous huge pages */
	bool is_code; /* executable, and backed by a file that may be a program */
	bool is_main_stack;
	bool is_break; /* the memory that brk gives */
	bool is_vdso;
	bool is_kernels; /* outside the process's own addresses, as [vsyscall] is */
	bool is_system_v;
	bool is_anonymous;   /* whatever its path; it may be shared */
	bool is_named_shmem; /* anonymous shared memory whose name takes the place of its path */

	bool is_device; /* maps tells only by its path */

	/* Only smaps tells these. */
	bool may_become_writable;
	bool is_wiped_on_fork;
	uint64_t written_bytes; /* at most; resident or swapped */
	uint64_t rss_bytes;

	uint64_t file_page_bytes; /* resident pages of a file or of shared memory, in a memory view
				   */
};

/* struct map_entry, in address order, from the text of either file. NULL gives none. */
GArray *maps_parse(const char *text);
