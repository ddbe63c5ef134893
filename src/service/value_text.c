#include "service/value_text.h"

#include <glib.h>
#include <stdbool.h>

/* Whether only blanks remain, or blanks and a comment. */
static bool is_end(const char *text)
{
	size_t blanks = strspn(text, BLANKS);
	return !text[blanks] || (blanks && strchr(";#", text[blanks]));
}

char *value_text_read(const char *text)
{
	const char *end = text;

	if (*text == ';' || *text == '#')
		return g_strdup("");
	if (*text != '"' && *text != '\'') {
		while (!is_end(end))
			end++;
		return g_strndup(text, end - text);
	}
	while ((end = strchr(end + 1, *text)) && !is_end(end + 1))
		continue;
	return end ? g_strndup(text + 1, end - text - 1) : NULL;
}

static bool reads_as(const char *text, const char *value)
{
	g_autofree char *read = value_text_read(text);
	return !strspn(text, BLANKS) && g_strcmp0(read, value) == 0;
}

char *value_text_write(const char *value)
{
	g_autofree char *quoted = g_strdup_printf("\"%s\"", value);

	if (reads_as(value, value))
		return g_strdup(value);
	return reads_as(quoted, value) ? g_steal_pointer(&quoted) : g_strdup_printf("'%s'", value);
}
