/* engine/control/family.h: the targets' descendants. With --follow-forks each becomes a target.
 * Otherwise they are named, and rid of the breakpoints that they inherit. Control thread only. */
#pragma once
#include "engine/control/target_list.h"

struct family *family_new(struct target_list *list);
void family_free(struct family *family);

/* Those that were running before the attach. */
void family_add_running(struct family *family, const struct target *ancestor);

/* `ancestor` is the nearest that is watched, or NULL if that has ended. After the end of the list,
 * the child is only counted. */
void family_add_forked(struct family *family, struct image_facts *ancestor, uint32_t child,
		       uint64_t time_ns);

/* One whose fork may not have been reported. It is followed, if descendants are. */
void family_add_unreported(struct family *family, uint32_t child);

/* Its children go to the image that came after it, if any. */
void family_forget(struct family *family, const struct image_facts *image);

void family_tick(struct family *family);

/* Follows any whose fork has not been reported, yet or at all. */
void family_catch_up(struct family *family);
