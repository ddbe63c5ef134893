#include "base/error.h"

#include <glib.h>

#define CUT "..."

int error_set(struct error *err, int code, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	size_t length = g_strlcpy(err->text, text, sizeof(err->text));
	size_t half = sizeof(err->text) / 2;
	if (length >= sizeof(err->text))
		g_snprintf(err->text + half, half, CUT "%s", text + length - (half - sizeof(CUT)));
	return err->code = code;
}

int error_errno(struct error *err, int code, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *what = g_strdup_vprintf(fmt, args);
	va_end(args);
	return error_set(err, code, "%s: %s", what, g_strerror(-code));
}
