/* cli/looks.h: the source of `heapwatch inspect`. Each snapshot is a new look at each process. */
#pragma once
#include "cli/options.h"

struct looks;

/* It borrows the options. Each PID has to be readable. Of a selection's processes one has to be,
 * and the rest get a notice. */
int looks_new(const struct options *options, struct error *err, struct looks **out);
void looks_free(struct looks *looks);
DEFINE_AUTO(struct looks, looks_free)

/* It ends with the duration, with its last process, or when it is stopped. A look that is under way
 * then is given up. If that was the first, the snapshot fails. */
struct source *looks_source(struct looks *looks);

/* Whether a running process of a selection could not be read. */
bool looks_left_out_any(const struct looks *looks);

/* How long to wait before the next snapshot. */
uint64_t looks_pause_ns(const struct looks *looks);

/* A snapshot of one look at a core. */
int looks_at_core(const char *path, const struct options *options, struct error *err,
		  struct snapshot **out);
