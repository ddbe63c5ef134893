#include "proc/maps_parser.h"

#include "base/collections.h"

#define DELETED " (deleted)"
#define HUGE_PAGES_PATH "/anon_hugepage"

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
	return g_str_equal(path, HUGE_PAGES_PATH) || g_str_equal(path, "/dev/zero") ||
	       (g_str_has_prefix(path, "/SYSV") && strlen(path) == strlen("/SYSV00000000"));
}

static bool names_device(const char *path)
{
	return path && g_str_has_prefix(path, "/dev/") && !g_str_has_prefix(path, "/dev/zero") &&
	       !g_str_has_prefix(path, "/dev/shm/");
}

static struct map_entry parse_heading(char *line)
{
	struct map_entry entry = { .start = g_ascii_strtoull(line, &line, 16) };
	entry.end = g_ascii_strtoull(line + (*line == '-'), &line, 16);

	char *permissions = skip_field(line);
	char *offset = skip_field(permissions);
	char *inode = skip_field(skip_field(offset));
	char *name = skip_field(inode);
	entry.inode = g_ascii_strtoull(inode, NULL, 10);
	entry.file_offset = g_ascii_strtoull(offset, NULL, 16);
	if (offset - permissions > 3) {
		entry.is_accessible = !g_str_has_prefix(permissions, "---");
		entry.is_writable = permissions[1] == 'w';
		entry.is_executable = permissions[2] == 'x';
		entry.is_shared = permissions[3] == 's';
	}
	entry.is_main_stack = g_str_equal(name, "[stack]");
	entry.is_break = g_str_equal(name, "[heap]");
	entry.is_kernels = (int64_t)entry.start < 0;
	entry.is_vdso = g_str_equal(name, "[vdso]");
	entry.is_named_shmem = g_str_has_prefix(name, "[anon_shmem:");
	if (*name == '/') {
		if (g_str_has_suffix(name, DELETED))
			name[strlen(name) - strlen(DELETED)] = '\0';
		entry.path = g_strdup(name);
		entry.is_file = !g_str_equal(name, HUGE_PAGES_PATH);
		entry.is_code = entry.is_executable && !names_anonymous_memory(name);
	}
	entry.is_anonymous = !entry.path || names_anonymous_memory(name);
	entry.is_system_v = entry.is_anonymous && g_str_has_prefix(name, "/SYSV");
	entry.is_device = names_device(entry.path);
	return entry;
}

/* The flags are for I/O memory, raw page frames, a mix of those with pages, and huge pages. */
static bool is_device(const char *path, const char *flags)
{
	return strstr(flags, "io") || strstr(flags, "pf") || strstr(flags, "mm") ||
	       (names_device(path) && !strstr(flags, "ht"));
}

/* A private page that was never written is still the file's, so it is not among the anonymous. */
static void parse_detail(char *line, struct map_entry *entry)
{
	const char *value = skip_field(line);

	if (g_str_has_prefix(line, "Rss:"))
		entry->rss_bytes = g_ascii_strtoull(value, NULL, 10) * 1024;
	if (g_str_has_prefix(line, entry->is_shared ? "Rss:" : "Anonymous:") ||
	    g_str_has_prefix(line, "Swap:") || g_str_has_prefix(line, "Private_Hugetlb:") ||
	    g_str_has_prefix(line, "Shared_Hugetlb:")) {
		entry->written_bytes += g_ascii_strtoull(value, NULL, 10) * 1024;
	} else if (g_str_has_prefix(line, "VmFlags:")) {
		entry->is_device = is_device(entry->path, value);
		entry->may_become_writable = strstr(value, "mw");
		entry->is_wiped_on_fork = strstr(value, "wf");
	}
}

GArray *maps_parse(const char *text)
{
	GArray *entries = ARRAY_OF(struct map_entry);
	g_array_set_clear_func(entries, clear_entry);
	g_autofree char *copy = g_strdup(text);

	/* A heading starts with an address in lower case, and a detail with a capital. */
	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && *line;) {
		if (!g_ascii_isupper(*line)) {
			struct map_entry entry = parse_heading(line);
			g_array_append_val(entries, entry);
		} else if (entries->len) {
			parse_detail(line,
				     &g_array_index(entries, struct map_entry, entries->len - 1));
		}
	}
	return entries;
}
