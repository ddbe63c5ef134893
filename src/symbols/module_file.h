/* symbols/module_file.h: a file that a target has mapped, and where its debug files may be.
 * All of it is borrowed, and must outlive whatever is opened from it. Several threads read
 * through the same descriptor, so never move its file position. A thread that reads a module
 * must leave SIGBUS unblocked (symbols/file_view.h). */
#pragma once
#include <stdbool.h>

struct debug_search {
	char **directories; /* --debug-dir, in heapwatch's own root; NULL, or ends with NULL */
	bool debuginfod;    /* the network is used only if this is set */
};

struct module_file {
	int fd;		  /* the mapped file itself, even if it was deleted or replaced */
	int root_fd;	  /* the target's root directory, for proc/root.h */
	const char *path; /* inside that root */
	const struct debug_search *search;
};
