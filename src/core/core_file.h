/* core/core_file.h: a core file from the kernel or from gcore, as a memory view with its threads.
 * The file is untrusted, and may be cut anywhere after its program headers. */
#pragma once
#include "base/error.h"
#include "memory/memory_view.h"
#include "ptrace/tracee.h"

struct core_file {
	/* Its runs are the dumped pages that are not all zeros, but for those that are only a
	 * file's. A core does not say which mappings are shared, so that goes by their names. */
	struct memory_view *memory;

	/* A core that is cut before its notes has no threads, a pid of 0 and no paths in its
	 * regions. */
	GArray *threads; /* struct held_thread */
	uint32_t pid;
	uint32_t ppid;
	char *comm;
	char **cmdline;
	int signal;	      /* that ended the process; 0 if it went on */
	int64_t wall_time_ns; /* when the file was written */

	uint64_t cut_bytes;	/* that the file should have, and lacks */
	uint64_t omitted_bytes; /* of writable anonymous or shared memory that was filtered out */
	/* Of other writable mappings with no pages. The kernel writes those that were never touched
	 * just as those under MADV_DONTDUMP, and those of a file that is shared. */
	uint64_t blank_bytes;
};

/* The program's files are looked for under `root`, at their paths and then by their names alone,
 * and last on this machine by build id. NULL is "/". `meter` may be NULL. Fails with -ECANCELED
 * through it. */
int core_open(const char *path, const char *root, struct memory_meter *meter, struct error *err,
	      struct core_file **out);
void core_close(struct core_file *core); /* accepts NULL */
DEFINE_AUTO(struct core_file, core_close)

/* The first file that its view has opened with nothing in the core to check it against; or NULL. */
const char *core_unchecked_file(const struct core_file *core);

/* Whether it is a regular file that begins as a core does, and so is no capture. */
bool core_is_elf(const char *path);
