/* engine/control/image_facts.h: what the control thread knows about each image, for as long as a
 * snapshot may show it. */
#pragma once
#include "assembly/leak_outcome.h"
#include "engine/shared/messages.h"
#include "engine/shared/options.h"
#include "look/kinds.h"
#include "profile/look_series.h"

/* See engine/control/look_schedule.h. */
struct image_looks {
	struct look *latest;	    /* or NULL */
	struct look_series *series; /* likewise */
	struct root_marks marks;
	char *failure;		    /* why the latest try gave no look, or NULL */
	const char *unjudged_cause; /* why the latest scan for leaks has given no look, or NULL */
	uint64_t tried_ns;
	int64_t charged_bytes;
	bool wants_first;
	bool has_last;	    /* its last scan for leaks has posted one */
	bool is_awaited;    /* it is no longer probed, and has a look to come */
	bool went_on_alone; /* the latest is from well after its probes came off */
};

struct image_facts {
	struct image image;
	struct probed_image probed;   /* who it is, how it ended, its allocator and warnings */
	struct image_facts *previous; /* NULL once that is forgotten */
	struct image_facts *next;     /* see image_table_next */
	struct process *module_user;  /* borrowed from the modules of a resident engine */
	GPtrArray *profile;	      /* all the images that share its profile, once it is listed */
	bool is_discarded;	      /* the attach failed */
	uint64_t ended_ns;	      /* or 0 */

	struct image_looks looks;
	struct leak_outcome *leak_outcome; /* of the latest scan, or NULL */
	int64_t libc_lead;		   /* above 0, most calls went to libc's allocator */
	double probe_ns;
	uint64_t cpu_ns;
	uint64_t cost_read_ns; /* when those two were last brought up to date, or 0 */
	int64_t charged_bytes; /* see engine/shared/memory_use.h */
	struct unprofiled_children {
		GArray *first_pids; /* uint32_t */
		uint64_t count;
		uint64_t listed_ns; /* when the last was found in /proc */
		bool lacked_memory; /* for some of them */
	} unprofiled;
};

struct image_table {
	GHashTable *by_id;
	GAsyncQueue *begun; /* from the drain */
};

void image_table_init(struct image_table *table, GAsyncQueue *begun);
void image_table_clear(struct image_table *table);

/* Both know of every image that the drain has begun by now. NULL if there is none. */
struct image_facts *image_table_find(struct image_table *table, uint32_t id);
struct image_facts *image_table_next(struct image_table *table, const struct image_facts *image);

void image_table_remove(struct image_table *table, struct image_facts *image);

/* The one that most calls went to, or NULL if none was probed. */
const struct module *image_allocator_in_use(const struct image_facts *image);

/* A new array with all the warnings about the image. */
GArray *image_warnings(const struct image_facts *image, const struct engine_options *options);
