/* report/text/jit_roles.h: tells the frames of a JavaScript or Java application from those of its
 * packages and its runtime, by their names and files. */
#pragma once
#include "report/text/frame_role.h"
#include "snapshot/contents.h"

/* One for each location, or NULL if no JIT's frame has a file. `strings` keeps the libraries. */
struct frame_role *jit_roles_new(const struct process_snapshot *process, GStringChunk *strings);
