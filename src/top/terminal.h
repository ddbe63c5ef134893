/* top/terminal.h: the screen and the keyboard. There is one terminal, used from one thread.
 * It is put back as it was on closing, on Ctrl-Z, and when a signal ends heapwatch. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* A key is a Unicode character, or one of these. */
enum key {
	KEYBOARD_NONE = 0,
	KEYBOARD_ESCAPE = 0x1b,
	KEYBOARD_FIRST_SPECIAL = 0x110000,
	KEYBOARD_ENTER = KEYBOARD_FIRST_SPECIAL,
	KEYBOARD_BACKSPACE,
	KEYBOARD_BACK_TAB,
	KEYBOARD_UP,
	KEYBOARD_DOWN,
	KEYBOARD_LEFT,
	KEYBOARD_RIGHT,
	KEYBOARD_PAGE_UP,
	KEYBOARD_PAGE_DOWN,
	KEYBOARD_HOME,
	KEYBOARD_END,
	KEYBOARD_F1,
};
#define CONTROL(letter) ((letter)&0x1f)

/* What a whole line stands on. */
enum bar {
	BAR_NONE,
	BAR_HEADING,
	BAR_SELECTED,
};

int terminal_open(bool color, struct error *err);
void terminal_close(void);

/* Readable when the window was resized or heapwatch is to be suspended. */
int terminal_signal_fd(void);
void terminal_handle_signals(void);

int terminal_read_key(void); /* never waits */

int terminal_width(void);
int terminal_height(void);
bool terminal_has_unicode(void);

/* Draw a screen as: begin, its lines, show. Text is styled, and is cut at the right edge. */
void terminal_begin(void);
void terminal_line(int y, enum bar bar, const char *text);
void terminal_show(int cursor_x); /* on the last line, or -1 for no cursor */

/* Makes the next screen be sent whole, in case someone else has written to the terminal. */
void terminal_repaint(void);
