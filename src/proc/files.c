#include "proc/files.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/collections.h"

struct proc_path proc_path(uint32_t id, const char *name_format, ...)
{
	struct proc_path path;
	int length = g_snprintf(path.text, sizeof(path.text), "/proc/%u/", id);
	va_list arguments;

	va_start(arguments, name_format);
	g_vsnprintf(path.text + length, sizeof(path.text) - length, name_format, arguments);
	va_end(arguments);
	return path;
}

int proc_open(uint32_t id, const char *name, int flags)
{
	int fd = open(proc_path(id, "%s", name).text, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

struct proc_path proc_mapped_file_name(uint64_t start, uint64_t end)
{
	struct proc_path name;

	g_snprintf(name.text, sizeof(name.text), "map_files/%" PRIx64 "-%" PRIx64, start, end);
	return name;
}

/* The auxiliary vector has the addresses that the kernel chose for the program and its stack. */
uint64_t proc_program_mark(uint32_t id)
{
	size_t length = 0;
	g_autofree char *vector = fields_read(AT_FDCWD, proc_path(id, "auxv").text, &length);
	g_autoptr(GBytes) bytes = g_bytes_new_static(vector, length);

	return length ? (uint64_t)g_bytes_hash(bytes) + 1 : 0;
}

GArray *proc_other_pids(void)
{
	GArray *pids = ARRAY_OF(uint32_t);
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		uint32_t pid = g_ascii_strtoull(name, NULL, 10);
		if (pid && pid != (uint32_t)getpid())
			g_array_append_val(pids, pid);
	}
	return pids;
}
