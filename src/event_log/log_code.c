#include "event_log/log_code.h"

#include <fcntl.h>

#include "snapshot/name_pool.h"
#include "symbols/elf_file.h"
#include "symbols/names.h"

#define NO_FILE 0

struct binary {
	const struct code_module *module;
	struct module_file file;
	bool opened;
	struct names *names; /* NULL if it is missing, or another build */
};

struct log_code {
	const struct debug_search *search;
	int root_fd;
	struct name_pool *pool;
	GPtrArray *binaries;
	GHashTable *numbers; /* build id and path -> index */
};

static void free_binary(void *data)
{
	struct binary *binary = data;
	names_close(binary->names);
	auto_close(&binary->file.fd);
	g_free(binary);
}

static uint32_t add_binary(struct log_code *code, const char *path, const char *build_id)
{
	struct binary *binary = g_new0(struct binary, 1);

	binary->module = name_pool_add_module(code->pool, &(struct code_module){ path, build_id });
	binary->file =
		(struct module_file){ -1, code->root_fd, binary->module->path, code->search };
	g_ptr_array_add(code->binaries, binary);
	return code->binaries->len - 1;
}

struct log_code *log_code_new(const struct debug_search *search)
{
	struct log_code *code = g_new(struct log_code, 1);
	*code = (struct log_code){ search, open("/", O_PATH | O_DIRECTORY | O_CLOEXEC),
				   name_pool_new(), g_ptr_array_new_with_free_func(free_binary),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
	add_binary(code, "[unknown]", NULL);
	return code;
}

void log_code_free(struct log_code *code)
{
	g_ptr_array_unref(code->binaries);
	g_hash_table_unref(code->numbers);
	name_pool_unref(code->pool);
	auto_close(&code->root_fd);
	g_free(code);
}

struct log_range log_code_add(struct log_code *code, const SysprofCaptureMap *map,
			      const char *build_id)
{
	g_autofree char *key = g_strconcat(build_id ?: "", " ", map->filename, NULL);
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(code->numbers, key));

	if (!number) {
		number = add_binary(code, map->filename, build_id);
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

bool log_code_is_collector(const struct log_code *code, const struct frame *frame)
{
	const struct binary *binary = code->binaries->pdata[frame->module];
	return strstr(binary->file.path, "/libsysprof-memory-");
}

/* Another build would give names that look right and are not. */
static struct names *names_of(struct binary *binary)
{
	if (binary->opened)
		return binary->names;

	/* The path is as /proc/PID/maps spells it. */
	g_autoptr(GString) spelled = g_string_new(binary->file.path);
	g_string_replace(spelled, "\\012", "\n", 0);
	const char *path = spelled->str;
	if (path[0] == '/' && g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
		binary->file.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		AUTO(elf_file_close) struct elf_file *elf = elf_file_open_fd(binary->file.fd);
		const char *wanted = binary->module->build_id;
		if (elf && (!wanted || g_strcmp0(wanted, elf_file_build_id(elf)) == 0))
			binary->names = names_open(&binary->file);
	}
	binary->opened = true;
	return binary->names;
}

void log_code_name(struct log_code *code, const GArray *frames, GPtrArray *known,
		   struct process_snapshot *process)
{
	g_autofree bool *mentioned = g_new0(bool, code->binaries->len);

	for (guint i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);
		struct binary *binary = code->binaries->pdata[frame->module];
		struct names *names = names_of(binary);

		if (!names && binary->file.path[0] == '/' && !mentioned[frame->module])
			WARN(process->warnings, WARNING_MISSING_BINARY,
			     .names = { binary->file.path });
		mentioned[frame->module] = true;
		if (i < known->len)
			continue;

		struct symbol nameless = { 0 };
		struct location location = { NULL, frame->offset, 1, &nameless };
		if (names)
			location = names_lookup(names, frame->offset);
		location.module = binary->module;
		g_ptr_array_add(known, (void *)name_pool_add_location(code->pool, &location));
	}
	g_ptr_array_extend(process->locations, known, NULL, NULL);
	process->names = name_pool_ref(code->pool);
}
