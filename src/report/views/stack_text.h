/* report/views/stack_text.h: a stack in a line or two. */
#pragma once
#include "report/views/listing.h"

/* Styled: the name, and where it is if that fits. */
char *frame_title(struct labeler *labeler, const struct label *label, int width);

/* The frame that titles the stack, and if there is room, the wrapper that it called or, if it
 * has no name, the nearest caller that has. */
char *stack_title(const struct listing *listing, const struct row *row, int width);

/* Not styled: what the script's line at `title` allocated through. That is the function that it
 * called, as in "numpy.ones", or the native library, as in "libxml2". NULL if it called none. */
char *stack_via(const GPtrArray *labels, guint title);

/* Styled: "via" and that, for a row whose `line` had no room for it; else NULL. */
char *stack_via_left_out(const struct listing *listing, const struct row *row, const char *line);

/* Not styled: the frame that titles a stack, as in "add_audit, orders.cc:18". */
char *stack_origin(struct labeler *labeler, uint32_t node, int width);

/* Adds the callers of the row's title, on at most `max_lines` lines, or as many as it takes for 0.
 * If some are left out, the one that sets the stack apart from the rows above is not. */
void stack_callers(GPtrArray *lines, const struct listing *listing, const struct row *row,
		   int width, int max_lines);

/* Styled: as many of the nearest callers as fit whole, up to the first that has no name. */
char *stack_nearest_callers(const struct listing *listing, const struct row *row, int width);

/* How a stack that is not complete ends, or NULL. */
const char *stack_end_remark(const struct listing *listing, const struct row *row);
