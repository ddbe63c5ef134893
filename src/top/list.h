/* top/list.h: the rows of a listing, and under them the callers of the selected stack. */
#pragma once
#include "top/screen.h"

void list_draw(struct screen *screen, int top, int height);
