/* assembly/frame_names.h: the names that frames have been given. For whoever takes snapshots.
 *
 * The processes of a run share one, so a thousand workers hold and look up each name once. Those of
 * a resident engine have one each, which goes when they are forgotten. */
#pragma once
#include "modules/modules.h"
#include "profile/event.h"
#include "snapshot/name_pool.h"

struct frame_names {
	struct name_pool *pool;
	GHashTable *code_modules; /* by struct module */
	GHashTable *locations;	  /* by struct frame; none of a JIT's, which reuses its addresses */
	uint64_t told_bytes;
};

struct frame_names *frame_names_new(void);
void frame_names_free(struct frame_names *names); /* accepts NULL */

/* How much memory it has taken since the last call. */
uint64_t frame_names_take_growth(struct frame_names *names);

/* A place in a file is looked up only once. */
const struct location *frame_names_get(struct frame_names *names, struct module *module,
				       const struct frame *frame);

/* Java writes its perf map only when asked, so an address may get its name long after. */
bool frame_has_jit_name(const struct module *module, const struct frame *frame);
