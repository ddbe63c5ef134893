#include "top/prompt.h"

#include "base/text.h"

#define MAX_INPUT_BYTES 4096

void prompt_open(struct screen *screen, const struct prompt *prompt, const char *text)
{
	screen->prompt = prompt;
	g_string_assign(screen->input, text ?: "");
}

static void erase_character(GString *input)
{
	const char *last = g_utf8_find_prev_char(input->str, input->str + input->len);
	g_string_truncate(input, last ? last - input->str : 0);
}

static void erase_word(GString *input)
{
	while (input->len && !g_ascii_isalnum(input->str[input->len - 1]))
		erase_character(input);
	while (input->len && g_ascii_isalnum(input->str[input->len - 1]))
		erase_character(input);
}

bool prompt_edit(GString *input, int key)
{
	if (key == KEYBOARD_BACKSPACE)
		erase_character(input);
	else if (key == CONTROL('w'))
		erase_word(input);
	else if (key == CONTROL('u'))
		g_string_truncate(input, 0);
	else if (key < KEYBOARD_FIRST_SPECIAL && g_unichar_isprint(key) &&
		 input->len < MAX_INPUT_BYTES)
		g_string_append_unichar(input, key);
	else
		return false;
	return true;
}

bool prompt_handle_key(struct screen *screen, int key)
{
	const struct prompt *prompt = screen->prompt;

	if (key == KEYBOARD_ESCAPE) {
		screen->prompt = NULL;
		if (prompt->cancelled)
			prompt->cancelled(screen);
	} else if (key == KEYBOARD_ENTER) {
		if (!prompt->accepted || prompt->accepted(screen))
			screen->prompt = NULL;
	} else if (prompt_edit(screen->input, key)) {
		prompt->edited(screen);
	} else if (key >= KEYBOARD_UP && key <= KEYBOARD_END && !prompt->accepted) {
		screen->prompt = NULL;
		return false;
	}
	return true;
}

char *prompt_text(const char *label, const char *typed, int width)
{
	g_autofree char *input = text_printable(typed);
	const char *tail = input;

	while (*tail && styled_width(label) + styled_width(tail) >= width)
		tail = g_utf8_next_char(tail);
	return g_strconcat(ACCENT, label, PLAIN, tail, NULL);
}
