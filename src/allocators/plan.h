/* allocators/plan.h: which instructions of one module to probe, and what each means.
 * A plan never changes, so any thread may read it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "allocators/redirect.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "heapwatch/site.h"
#include "snapshot/warning.h"
#include "symbols/module_file.h"

#define PROBE_CHECKED_BYTES 16

struct probe {
	const char *function; /* one of the names of the entry point that it serves */
	uint64_t file_offset;
	struct hw_site site;
	/* The file's bytes at the function's entry. If the process has others there, something
	 * has patched the function, and the probe must not be placed. */
	uint64_t entry_file_offset;
	uint8_t entry_bytes[PROBE_CHECKED_BYTES];
};

struct plan {
	const char *allocator; /* "glibc", "jemalloc"...; of two in one file, not libc's */
	bool is_libc;	       /* any other allocator in the process overrides this one */
	struct probe *probes;  /* no two have the same offset */
	size_t probe_count;
	GArray *warnings; /* struct warning, on what cannot be seen in this module */

	struct redirect *redirects;
	size_t redirect_count;
	char *redirect_failure; /* why --inject cannot be used, or NULL */
	struct springboard springboard;
	bool needs_tls; /* so each thread that calls it has a valid thread pointer */

	/* Private to plan.c. */
	GStringChunk *names;
	GArray *spans;	 /* of file offsets, in order */
	bool covers_all; /* then the spans are the exceptions */
};

/* Looks for allocators in a module. Sets *out to NULL, and returns 0, if there is none.
 * `prefix` is NULL to detect one, or what --allocator gave: the text before "malloc", maybe "".
 * Fails if the module has an allocator that cannot be probed safely, or the named one is absent. */
int plan_new(const struct module_file *file, const char *prefix, struct error *err,
	     struct plan **out);
void plan_free(struct plan *plan); /* accepts NULL */
DEFINE_AUTO(struct plan, plan_free)

/* Whether a stack with a frame at this offset is inside the allocator. This keeps the mappings
 * that it makes for its blocks from being counted twice. */
bool plan_covers(const struct plan *plan, uint64_t file_offset);

/* Why this executable has no allocator to probe, as a clause ("it is a Go program, ..."), or
 * NULL if nothing in particular is known. */
const char *plan_explain_absence(const struct module_file *executable);
