/* collect/links.h: uprobes on one file, for one process.
 *
 * The kernel offers two ways, and neither is right everywhere:
 * - perf: every kernel has it. It is slow to detach, and goes blind when the thread that it was
 *   attached through exits.
 * - multi: detaches at once, but sees nothing if the main thread has already left, and forked
 *   children keep trapping on the breakpoints that they inherit.
 * Both go blind when a thread other than the main one calls exec. */
#pragma once
#include <glib.h>

#include "allocators/plan.h"

enum link_kind {
	LINK_PERF,
	LINK_MULTI,
};

/* The best that the kernel has, or the one that HEAPWATCH_LINKS names. */
int link_kind_choose(struct error *err, enum link_kind *out);
const char *link_kind_name(enum link_kind kind);

struct heapwatch_bpf;

/* Before loading: leaves out the program of the other kind. */
void links_select_programs(struct heapwatch_bpf *bpf, enum link_kind kind);

struct link_request {
	enum link_kind kind;
	int file_fd;
	const struct probe *probes;
	size_t probe_count;
	bool libc;    /* the file is a C library */
	uint32_t tid; /* the main thread, unless the kind is perf */
	uint32_t slot;
	uint32_t epoch;
};

/* Appends what it opens to `links`, even if it then fails. */
int links_open(const struct heapwatch_bpf *bpf, const struct link_request *request,
	       GPtrArray *links);

/* The kernel waits out a grace period for each link, so they are closed side by side, in the
 * background. Freeing the closer waits for them. */
GThreadPool *link_closer_new(void);
void link_closer_free(GThreadPool *closer);
void links_close(GThreadPool *closer, GPtrArray *links); /* empties the array */
