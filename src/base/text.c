#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

static bool is_inert(gunichar c)
{
	GUnicodeType type = g_unichar_type(c);
	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_printable(const char *untrusted)
{
	g_autofree char *valid = g_utf8_make_valid(untrusted, -1);
	GString *out = g_string_sized_new(strlen(valid));

	for (const char *p = valid; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);
		g_string_append_unichar(out, is_inert(c) ? c : '?');
	}
	return g_string_free(out, FALSE);
}
