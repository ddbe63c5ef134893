/* engine/control/control.h: the thread that attaches, follows the targets' lives, and detaches.
 * Any other thread may call these. */
#pragma once
#include "engine/image.h"
#include "engine/parts.h"
#include "unwind/code_map.h"

struct control *control_start(struct engine *engine);
void control_quit(struct control *control); /* detaches, and ends the thread */
void control_free(struct control *control); /* once nothing can tell it news */

int control_add(struct control *control, uint32_t pid, struct error *err);
void control_detach(struct control *control, uint32_t pid);
void control_forget(struct control *control, GPtrArray *images); /* see engine/forget.h */
void control_begin(struct control *control);
int control_launch(struct control *control, struct launch *launch, struct error *err);
void control_stop(struct control *control);			/* does not wait */
void control_scan_leaks(struct control *control, uint32_t pid); /* 0 for all */
void control_scan_leaks_soon(struct control *control);		/* all, and does not wait */

enum news_kind {
	NEWS_FORK,
	NEWS_EXEC,
	NEWS_EXIT,
	NEWS_ANCHOR_EXIT,
	NEWS_ALLOCATOR,
	NEWS_HALT, /* of no image */
};

struct news {
	enum news_kind kind;
	struct image *image; /* may be NULL for a fork */
	uint64_t time_ns;
	uint32_t child;
	struct code_range code;
};

/* Never waits. */
void control_tell(struct control *control, const struct news *news);

/* Posts fresh readings to the profiles, and returns a struct entry_facts for each entry. */
GArray *control_facts(struct control *control);
