/* top/save.h: writes what is on screen to a file, on a thread of its own. */
#pragma once
#include "top/screen.h"

void save_ask(struct screen *screen);
void save_finish(struct screen *screen); /* waits for a file that is being written */
