/* top/header.h: what stands above the list: who is watched, the totals, and what they mean. */
#pragma once
#include "top/screen.h"

/* At most `max_lines`, the most important ones. */
void header_fill(GPtrArray *lines, const struct screen *screen, int width, int max_lines);
