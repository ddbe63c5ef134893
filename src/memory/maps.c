#include "memory/maps.h"

#include <fcntl.h>
#include <inttypes.h>

#include "proc/root.h"

static void clear_entry(void *data)
{
	g_free(((struct map_entry *)data)->path);
}

static char *skip_field(char *text)
{
	text += strcspn(text, " ");
	return text + strspn(text, " ");
}

/* The kernel backs these with a file of its own. A memfd may hold a real program. */
static bool names_anonymous_memory(const char *path)
{
	return g_str_equal(path, "/anon_hugepage") || g_str_equal(path, "/dev/zero") ||
	       (g_str_has_prefix(path, "/SYSV") && strlen(path) == strlen("/SYSV00000000"));
}

static struct map_entry parse_line(char *line)
{
	struct map_entry entry = { .start = g_ascii_strtoull(line, &line, 16) };
	entry.end = g_ascii_strtoull(line + (*line == '-'), &line, 16);

	char *permissions = skip_field(line);
	char *offset = skip_field(permissions);
	char *inode = skip_field(skip_field(offset));
	char *path = skip_field(inode);
	entry.inode = g_ascii_strtoull(inode, NULL, 10);
	entry.file_offset = g_ascii_strtoull(offset, NULL, 16);
	entry.is_writable = permissions[1] == 'w';
	entry.is_executable = permissions[2] == 'x';
	entry.is_shared = permissions[3] == 's';
	if (*path == '/') {
		const char *deleted = " (deleted)";
		entry.path = g_strndup(
			path,
			strlen(path) - (g_str_has_suffix(path, deleted) ? strlen(deleted) : 0));
		entry.is_code = entry.is_executable && !names_anonymous_memory(entry.path);
	}
	return entry;
}

GArray *maps_parse(const char *text)
{
	GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct map_entry));
	g_array_set_clear_func(entries, clear_entry);

	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	for (char **line = lines; *line && **line; line++) {
		struct map_entry entry = parse_line(*line);
		g_array_append_val(entries, entry);
	}
	return entries;
}

GArray *maps_read(struct process *process)
{
	g_autofree char *text = process_read_file(process, "maps", NULL);
	return maps_parse(text ? text : "");
}

int maps_open_file(struct process *process, uint64_t start, uint64_t end)
{
	g_autofree char *name = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, start, end);
	AUTO(close) int path_fd = process_open_file(process, name, O_PATH);
	return path_fd < 0 ? path_fd : root_reopen(path_fd);
}
