#include "proc/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>

#include "proc/fields.h"

G_GNUC_PRINTF(2, 0)
static struct proc_path format_path(uint32_t id, const char *name_format, va_list arguments)
{
	struct proc_path path;
	int length = g_snprintf(path.text, sizeof(path.text), "/proc/%u/", id);

	g_vsnprintf(path.text + length, sizeof(path.text) - length, name_format, arguments);
	return path;
}

struct proc_path proc_path(uint32_t id, const char *name_format, ...)
{
	va_list arguments;
	va_start(arguments, name_format);
	struct proc_path path = format_path(id, name_format, arguments);
	va_end(arguments);
	return path;
}

char *proc_read(uint32_t id, const char *name_format, ...)
{
	va_list arguments;
	va_start(arguments, name_format);
	struct proc_path path = format_path(id, name_format, arguments);
	va_end(arguments);
	return fields_read(AT_FDCWD, path.text, NULL);
}

int proc_open(uint32_t id, const char *name, int flags)
{
	int fd = open(proc_path(id, "%s", name).text, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}
