#include "report/text/styled.h"

#define ELLIPSIS "..."
#define LABEL_WIDTH 11

enum style style_of_mark(gunichar c)
{
	gunichar first = PLAIN[0];
	return c >= first && c < first + STYLE_COUNT ? (enum style)(c - first) : STYLE_NONE;
}

int styled_char_width(gunichar c)
{
	if (c < 0x80)
		return style_of_mark(c) == STYLE_NONE;
	if (g_unichar_iszerowidth(c))
		return 0;
	return g_unichar_iswide(c) ? 2 : 1;
}

int styled_width(const char *text)
{
	int width = 0;

	for (const char *p = text; *p; p = g_utf8_next_char(p))
		width += styled_char_width(g_utf8_get_char(p));
	return width;
}

/* The first character that does not fit. */
static const char *skip_columns(const char *text, int width)
{
	for (; *text; text = g_utf8_next_char(text)) {
		width -= styled_char_width(g_utf8_get_char(text));
		if (width < 0)
			break;
	}
	return text;
}

char *styled_clip(const char *text, int width)
{
	if (!*skip_columns(text, width))
		return g_strdup(text);

	int dots = CLAMP(width, 0, (int)strlen(ELLIPSIS));
	int length = (int)(skip_columns(text, width - dots) - text);
	return g_strdup_printf("%.*s%.*s", length, text, dots, ELLIPSIS);
}

void styled_pad(GString *line, int width)
{
	for (int used = styled_width(line->str); used < width; used++)
		g_string_append_c(line, ' ');
}

GPtrArray *lines_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

void lines_add(GPtrArray *lines, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_ptr_array_add(lines, g_strdup_vprintf(fmt, args));
	va_end(args);
}

static const char *find_break(const char *text, int width)
{
	const char *limit = skip_columns(text, width);
	if (!*limit)
		return limit;

	const char *gap = g_strrstr_len(text, limit - text + 2, "  ");
	if (!gap || gap - text < width / 4)
		gap = g_strrstr_len(text, limit - text + 1, " ");
	/* A size keeps its unit. */
	if (gap && g_regex_match_simple("^ ([KMGT]i)?B\\b", gap, 0, 0))
		gap = g_strrstr_len(text, gap - text, " ") ?: gap;
	return gap && gap > text ? gap : MAX(limit, g_utf8_next_char(text));
}

void lines_wrap(GPtrArray *lines, const char *text, int width, int indent)
{
	char style[2] = "";

	for (int margin = 0; *text; margin = indent) {
		const char *end = find_break(text, width - margin);
		lines_add(lines, "%*s%s%.*s", margin, "", style, (int)(end - text), text);
		for (; text < end; text++) {
			if (style_of_mark((guchar)*text) != STYLE_NONE)
				style[0] = *text;
		}
		text += strspn(text, " ");
	}
}

static void append_line(GString *out, const char *line, bool color)
{
	static const char *const escapes[STYLE_COUNT] = {
		[STYLE_PLAIN] = "\033[0m",	[STYLE_BOLD] = "\033[0;1m",
		[STYLE_DIM] = "\033[0;2m",	[STYLE_ALERT] = "\033[0;1;31m",
		[STYLE_CAUTION] = "\033[0;33m", [STYLE_CALM] = "\033[0;32m",
		[STYLE_ACCENT] = "\033[0;36m",
	};
	enum style shown = STYLE_PLAIN, wanted = STYLE_PLAIN;
	size_t end = out->len; /* without the spaces that pad the last column */

	for (const char *p = line; *p; p++) {
		enum style style = style_of_mark((guchar)*p);
		if (style != STYLE_NONE) {
			wanted = color ? style : STYLE_PLAIN;
			continue;
		}
		if (*p != ' ' && wanted != shown)
			g_string_append(out, escapes[shown = wanted]);
		g_string_append_c(out, *p);
		if (*p != ' ')
			end = out->len;
	}
	g_string_truncate(out, end);
	if (shown != STYLE_PLAIN)
		g_string_append(out, escapes[STYLE_PLAIN]);
	g_string_append_c(out, '\n');
}

/* In one piece, as stderr has no buffer and a launched command may be writing to it too. */
void lines_write(FILE *out, const GPtrArray *lines, bool color)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (guint i = 0; i < lines->len; i++)
		append_line(text, lines->pdata[i], color);
	fwrite(text->str, 1, text->len, out);
}

void lines_add_paragraph(GPtrArray *lines, char *text, int width)
{
	if (text)
		lines_wrap(lines, text, width, 2);
	g_free(text);
}

void lines_add_fact(GPtrArray *lines, int width, const char *label, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	g_autoptr(GPtrArray) wrapped = lines_new();
	lines_wrap(wrapped, text, width - LABEL_WIDTH, 0);
	for (guint i = 0; i < wrapped->len; i++)
		lines_add(lines, ACCENT "%-*s" PLAIN "%s", LABEL_WIDTH, i ? "" : label,
			  (const char *)wrapped->pdata[i]);
}

void lines_add_gap(GPtrArray *lines)
{
	if (lines->len && *(char *)lines->pdata[lines->len - 1])
		lines_add(lines, "%s", "");
}
