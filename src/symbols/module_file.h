/* symbols/module_file.h: a file that a target has mapped, and where its debug files may be.
 * All of it is borrowed, and must outlive whatever is opened from it. Several threads read
 * through the same descriptor, so never move its file position. A thread that reads a module
 * must leave SIGBUS unblocked (symbols/file_view.h). */
#pragma once
#include <glib.h>
#include <stdbool.h>

#include "base/quota.h"

/* The memory for all that is read from modules: DWARF, symbols, unwind tables and perf maps. */
struct symbol_memory {
	struct quota quota;
	GQueue loaded; /* struct names, least recently used first; only one thread looks up names */
};

/* The remedy in each notice that it is too small. */
#define RAISE_MEMORY_CAP "raise --max-memory, or the service's max_memory"

struct debug_search {
	char **directories; /* --debug-dir, in heapwatch's own root; NULL, or ends with NULL */
	bool debuginfod;    /* the network is used only if this is set */
	struct symbol_memory *memory; /* or NULL for no limit */
};

struct module_file {
	int fd;		  /* the mapped file itself, even if it was deleted or replaced */
	int root_fd;	  /* the target's root directory, for proc/root.h */
	const char *path; /* inside that root */
	const struct debug_search *search;
};

static inline struct quota *module_file_quota(const struct module_file *file)
{
	return file->search && file->search->memory ? &file->search->memory->quota : NULL;
}
