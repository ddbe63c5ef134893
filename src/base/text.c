#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

static bool is_inert(gunichar c)
{
	switch (g_unichar_type(c)) {
	case G_UNICODE_CONTROL:
	case G_UNICODE_FORMAT:
	case G_UNICODE_LINE_SEPARATOR:
	case G_UNICODE_PARAGRAPH_SEPARATOR:
		return false;
	default:
		return true;
	}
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
