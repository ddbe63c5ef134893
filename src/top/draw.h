/* top/draw.h: puts the parts of the screen together. */
#pragma once
#include "top/screen.h"

void draw_screen(struct screen *screen);
