/* top/prompt.h: editing the line at the foot of the screen. */
#pragma once
#include "top/screen.h"

void prompt_open(struct screen *screen, const struct prompt *prompt, const char *text);

/* False if the key closed the prompt and is meant for the list. */
bool prompt_handle_key(struct screen *screen, int key);

bool prompt_edit(GString *input, int key); /* false if it is no key for editing */

/* The styled line. The end of the input, where the cursor is, stays in sight. */
char *prompt_text(const char *label, const char *typed, int width);
