#include "base/error.h"

#include <glib.h>

int error_set(struct error *err, int code, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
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
