/* top/actions.h: what each key does. */
#pragma once
#include "top/screen.h"

void action_handle_key(struct screen *screen, int key);
