/* top/prompt.h: editing the line at the foot of the screen. */
#pragma once
#include "top/screen.h"

void prompt_open(struct screen *screen, const struct prompt *prompt, const char *text);

/* False if the key closed the prompt and is meant for the list. */
bool prompt_handle_key(struct screen *screen, int key);
