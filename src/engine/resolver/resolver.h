/* engine/resolver/resolver.h: the thread that does for stacks whatever needs a file, so that the
 * drain does not have to wait. It takes its work in the order given. */
#pragma once
#include "engine/control/control.h"

struct resolver *resolver_start(struct engine *engine);
void resolver_stop(struct resolver *resolver);

/* Copies a record about stacks or code. If the resolver is far behind, chunks of stacks are
 * dropped, and the stacks that need them end early. */
void resolver_take(struct resolver *resolver, struct image *image, const struct hw_header *record,
		   size_t bytes);

void resolver_add_code(struct resolver *resolver, struct image *image, GArray *code_ranges);

/* Looks for code that no record told of, and for changes to the perf map. */
void resolver_rescan(struct resolver *resolver, struct image *image);
void resolver_poll(struct resolver *resolver, struct image *image);

/* Passes news to the control thread, after any of the code that the image mapped before. */
void resolver_relay(struct resolver *resolver, const struct news *news);

/* The last call for an image. */
void resolver_end(struct resolver *resolver, struct image *image);

/* Returns when all the stacks taken so far have been posted to the drain. */
void resolver_sync(struct resolver *resolver);
