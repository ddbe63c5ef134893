/* top/parts.h: what draw.c puts on the screen. Each is in the file of its name. */
#pragma once
#include "top/screen.h"

/* At most `max_lines`, the most important ones. */
void header_fill(GPtrArray *lines, const struct screen *screen, int width, int max_lines);
void list_draw(struct screen *screen, int top, int height);

typedef void page_filler(GPtrArray *lines, const struct screen *screen, int width);
page_filler page_stack_fill, page_details_fill, page_summary_fill, page_help_fill;
