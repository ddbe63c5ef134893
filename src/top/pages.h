/* top/pages.h: the lines of each enum page. Each is made in the file of its name. */
#pragma once
#include "top/screen.h"

typedef void page_filler(GPtrArray *lines, const struct screen *screen, int width);
page_filler page_stack_fill, page_summary_fill, page_help_fill;
