/* report/text/styled.h: printable UTF-8 with marks in it that change the style of what follows.
 * The marks are control characters, which text_printable takes out of a target's names. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#define PLAIN "\020"
#define BOLD "\021"
#define DIM "\022"
#define ALERT "\023"
#define CAUTION "\024"
#define CALM "\025"
#define ACCENT "\026"

/* In the order of the marks. */
enum style {
	STYLE_NONE = -1,
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_ALERT,
	STYLE_CAUTION,
	STYLE_CALM,
	STYLE_ACCENT,
	STYLE_COUNT,
};

enum style style_of_mark(gunichar c);

/* Widths are a terminal's columns. */
int styled_char_width(gunichar c);
int styled_width(const char *text);
char *styled_clip(const char *text, int width); /* ends with "..." if it had to be cut */
void styled_pad(GString *line, int width);

/* Lines are a GPtrArray that owns its strings. Each starts in the plain style. */
GPtrArray *lines_new(void);
void lines_add(GPtrArray *lines, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* Breaks at spaces, and at double ones if it can. Lines after the first are indented. */
void lines_wrap(GPtrArray *lines, const char *text, int width, int indent);

/* Wraps it, and takes ownership of `text`, which may be NULL. */
void lines_add_paragraph(GPtrArray *lines, char *text, int width);

/* A label, and beside it a wrapped text. */
void lines_add_fact(GPtrArray *lines, int width, const char *label, const char *fmt, ...)
	__attribute__((format(printf, 4, 5)));
void lines_add_gap(GPtrArray *lines); /* an empty line, unless there is one or nothing yet */

void lines_write(FILE *out, const GPtrArray *lines, bool color);
