#include "event_log/log_code.h"

#include <fcntl.h>

#include "symbols/elf_file.h"

#define NO_FILE 0

struct log_code {
	struct modules *modules;
	GHashTable *numbers; /* build id and path -> the module's */
	GHashTable *tried;   /* the modules that have been looked for */
	int root_fd;	     /* one for them all, as a log may name hundreds */
};

struct log_code *log_code_new(struct modules *modules)
{
	modules_add_logged(modules, "[unknown]", NULL);
	return NEW(struct log_code, modules,
		   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		   g_hash_table_new(NULL, NULL), open("/", O_PATH | O_DIRECTORY | O_CLOEXEC));
}

void log_code_free(struct log_code *code)
{
	g_hash_table_unref(code->numbers);
	g_hash_table_unref(code->tried);
	auto_close(&code->root_fd);
	g_free(code);
}

struct log_range log_code_add(struct log_code *code, const SysprofCaptureMap *map,
			      const char *build_id)
{
	g_autofree char *key = g_strconcat(build_id ?: "", " ", map->filename, NULL);
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(code->numbers, key));

	if (!number) {
		number = modules_add_logged(code->modules, map->filename, build_id)->number;
		g_hash_table_insert(code->numbers, MOVE(key), GUINT_TO_POINTER(number));
	}
	return (struct log_range){ map, number };
}

struct frame log_code_frame(const GArray *ranges, uint64_t address)
{
	for (guint i = ranges->len; i-- > 0;) {
		const struct log_range *range = &g_array_index(ranges, struct log_range, i);
		if (address >= range->map->start && address < range->map->end)
			return (struct frame){ range->module,
					       address - range->map->start + range->map->offset,
					       address };
	}
	return (struct frame){ NO_FILE, address, address };
}

/* Another build would give names that look right and are not. */
static void look_for(struct module *module, int root_fd)
{
	/* The path is as /proc/PID/maps spells it. */
	g_autoptr(GString) path = g_string_new(module->file.path);
	g_string_replace(path, "\\012", "\n", 0);
	if (!g_file_test(path->str, G_FILE_TEST_IS_REGULAR))
		return;

	AUTO(close) int fd = open(path->str, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open_fd(fd);
	const char *wanted = module->logged_build_id;
	if (elf && (!*wanted || g_strcmp0(wanted, elf_file_build_id(elf)) == 0))
		module_set_file(module, MOVE_FD(fd), root_fd);
}

void log_code_open(struct log_code *code, const GArray *frames, GArray *warnings)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	FOR_EACH(const struct frame, frame, frames) {
		struct module *module = modules_get(code->modules, frame->module);
		if (module->file.path[0] != '/' || !g_hash_table_add(seen, module))
			continue;
		if (g_hash_table_add(code->tried, module))
			look_for(module, code->root_fd);
		if (module->file.fd < 0)
			WARN(warnings, WARNING_MISSING_BINARY, .names = { module->file.path });
	}
}
