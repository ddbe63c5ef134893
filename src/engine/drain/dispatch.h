/* engine/drain/dispatch.h: what runs on the drain: each record goes to its image's sink, to the
 * resolver or to the control thread. The functions that take an engine are for the other threads.
 */
#pragma once
#include "engine/image.h"
#include "engine/parts.h"

struct dispatch *dispatch_new(struct engine *engine);
void dispatch_free(struct dispatch *dispatch); /* with all the images and entries */

record_fn dispatch_record; /* its context is the dispatch */

/* Makes the first image of a process, and sends it the slot's records from now on. */
struct image *dispatch_bind(struct engine *engine, uint32_t slot, struct process *process,
			    bool from_start);
/* Returns when the slot's records so far have been handled. Later ones are ignored. */
void dispatch_unbind(struct engine *engine, uint32_t slot);
/* Frees the images and their entries, after all that was posted about them. */
void dispatch_forget(struct engine *engine, GPtrArray *images);

/* An event that does not come through the ring. The image goes by number, because the drain may
 * not have seen its exec yet. */
struct side_event {
	uint32_t slot;
	uint32_t image;
	struct event event;
};

/* Both are delivered after all that is in the ring now. */
void dispatch_post_all(struct engine *engine, GArray *side_events); /* takes the array */
void dispatch_post(struct engine *engine, struct image *image, const struct event *event);
