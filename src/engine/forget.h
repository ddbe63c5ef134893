/* engine/forget.h: how a resident engine frees all that it kept for a process that has ended. */
#pragma once
#include "engine/parts.h"

/* For whoever takes snapshots. The images are in the order they began, each is all of its entry,
 * and the control thread had ended them before the resolver was last waited for. */
void forget_images(struct engine *engine, GPtrArray *images);
