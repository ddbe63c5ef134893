#include "modules/modules.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "modules/moved_code.h"
#include "proc/files.h"
#include "proc/root.h"
#include "symbols/cfi.h"
#include "symbols/jit_name.h"
#include "symbols/names.h"

#define JIT_MODULE "[jit]"
#define PYTHON_MODULE "[python]"

struct modules {
	struct module_options options;
	GMutex lock;
	GPtrArray *by_number; /* with NULL for a number that is free */
	GHashTable *by_id;
	GHashTable *by_user;   /* struct process -> the set of its modules */
	struct module *python; /* or NULL, as is the next */
	struct module *logged_jit;
};

static guint hash_key(const void *key)
{
	const struct hw_file_id *id = &((const struct module_key *)key)->id;
	return hw_mix(id->inode ^ id->modified_ns);
}

static bool same_id(const struct hw_file_id *a, const struct hw_file_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static gboolean keys_match(const void *left, const void *right)
{
	const struct module_key *a = left, *b = right;
	return same_id(&a->id, &b->id) && (a->device == b->device || !a->device || !b->device);
}

static struct hw_file_id id_from(const struct stat *status)
{
	return (struct hw_file_id){ status->st_ino, status->st_size,
				    status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec };
}

static struct module_key key_of(int fd, bool by_mapping)
{
	struct stat status = { 0 };
	if (fd >= 0)
		fstat(fd, &status);
	return (struct module_key){ id_from(&status), by_mapping ? status.st_dev : 0 };
}

static struct hw_file_id id_of(int fd)
{
	return key_of(fd, false).id;
}

bool file_has_content(int fd, const struct hw_file_id *id)
{
	struct hw_file_id actual = id_of(fd);
	return fd >= 0 && actual.size_bytes == id->size_bytes &&
	       actual.modified_ns == id->modified_ns;
}

bool module_is_intact(const struct module *module)
{
	return file_has_content(module->file.fd, &module->key.id);
}

static void free_module(void *data)
{
	struct module *module = data;
	if (!module)
		return;

	cfi_close(module->cfi);
	names_close(module->names);
	plan_free(module->plan);
	perf_map_free(module->jit);
	g_free(module->python);
	g_free(module->pymalloc);
	symbol_list_free(module->symbols);
	auto_close(&module->file.fd);
	if (!module->logged_build_id)
		auto_close(&module->file.root_fd);
	g_free((char *)module->file.path);
	g_free(module->plan_failure);
	g_free(module->logged_build_id);
	g_free(module);
}

struct modules *modules_new(struct module_options options)
{
	return NEW(struct modules, options,
		   .by_number = g_ptr_array_new_with_free_func(free_module),
		   .by_id = g_hash_table_new(hash_key, keys_match),
		   .by_user = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)process_unref,
						    (GDestroyNotify)g_hash_table_unref));
}

void modules_free(struct modules *modules)
{
	g_hash_table_unref(modules->by_user);
	g_hash_table_unref(modules->by_id);
	g_ptr_array_unref(modules->by_number);
	g_free(modules);
}

const struct module_options *modules_options(const struct modules *modules)
{
	return &modules->options;
}

void modules_add_user(struct modules *modules, struct process *process)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	g_hash_table_insert(modules->by_user, process_ref(process), g_hash_table_new(NULL, NULL));
}

void modules_remove_user(struct modules *modules, struct process *process)
{
	/* Closing debug information takes time, so that is done without the lock. */
	g_autoptr(GPtrArray) unused = g_ptr_array_new_with_free_func(free_module);
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	GHashTableIter each;
	struct module *module;

	g_hash_table_iter_init(&each, g_hash_table_lookup(modules->by_user, process));
	while (g_hash_table_iter_next(&each, (void **)&module, NULL)) {
		if (--module->users)
			continue;
		if (module->file.fd >= 0)
			g_hash_table_remove(modules->by_id, &module->key);
		if (module == modules->python)
			modules->python = NULL;
		g_ptr_array_add(unused, MOVE(modules->by_number->pdata[module->number]));
	}
	g_hash_table_remove(modules->by_user, process);
}

/* The lock is held. */
static struct module *used_by(struct modules *modules, struct process *process,
			      struct module *module)
{
	GHashTable *used = g_hash_table_lookup(modules->by_user, process);
	module->users += used && g_hash_table_add(used, module);
	return module;
}

struct module *modules_get(struct modules *modules, uint32_t number)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	return modules->by_number->pdata[number];
}

/* `name` is a path in the target's root or in ours, or the start of a file's name. */
static bool is_named(const struct module *module, const char *name)
{
	g_autofree char *base = g_path_get_basename(module->file.path);
	g_autofree char *versioned = g_strconcat(name, ".", NULL);
	if (strcmp(module->file.path, name) == 0 || strcmp(base, name) == 0 ||
	    g_str_has_prefix(base, versioned))
		return true;

	struct hw_file_id own = id_of(module->file.fd);
	AUTO(close) int inside = root_open(module->file.root_fd, name);
	struct stat outside = { 0 };
	stat(name, &outside);
	struct hw_file_id named[] = { id_of(inside), id_from(&outside) };
	return same_id(&own, &named[0]) || same_id(&own, &named[1]);
}

static void make_plan(const struct module_options *options, struct module *module)
{
	if (options->allocator_file && !is_named(module, options->allocator_file))
		return;

	struct error err;
	int rc = plan_new(&module->file, options->allocator_prefix, &err, &module->plan);
	if (!module->plan && options->allocator_file && !options->allocator_prefix)
		rc = plan_new(&module->file, "", &err, &module->plan);
	if (rc < 0)
		module->plan_failure = g_strdup(err.text);
}

/* Takes over the descriptors. The lock is held. */
static struct module *add(struct modules *modules, int fd, int root_fd, const char *path)
{
	struct module *module = g_new0(struct module, 1);
	if (!modules->options.reuses_numbers ||
	    !g_ptr_array_find(modules->by_number, NULL, &module->number)) {
		module->number = modules->by_number->len;
		g_ptr_array_add(modules->by_number, NULL);
	}
	module->file = (struct module_file){ fd, root_fd, g_strdup(path), modules->options.debug };
	modules->by_number->pdata[module->number] = module;
	return module;
}

/* Takes over the descriptor. One that could not be opened is tried afresh each time. */
static struct module *intern(struct modules *modules, struct process *process, int fd,
			     const char *path, struct module_key key)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	struct module *module = g_hash_table_lookup(modules->by_id, &key);
	if (module) {
		auto_close(&fd);
		return used_by(modules, process, module);
	}
	if (fd < 0)
		return used_by(modules, process, add(modules, -1, -1, path));

	module = add(modules, fd, process_open_root(process), path);
	module->key = key;
	g_autofree struct python_interpreter *python = python_interpreter_new(&module->file);
	if (!python || python->has_malloc || modules->options.allocator_file)
		make_plan(&modules->options, module);
	if (!modules->options.no_python)
		module->python = MOVE(python);
	if (module->python && !modules->options.allocator_file)
		module->pymalloc = pymalloc_find(&module->file, &module->hides_pymalloc);
	g_hash_table_insert(modules->by_id, &module->key, module);
	return used_by(modules, process, module);
}

static int open_in_root(struct process *process, const char *path)
{
	AUTO(close) int root_fd = process_open_root(process);
	return root_open(root_fd, path);
}

/* The maps of a process in a chroot have that directory in front of each path. */
static const char *within_root(const char *path, const char *root)
{
	size_t length = root ? strlen(root) : 0;
	return length && g_str_has_prefix(path, root) && path[length] == '/' ? path + length : path;
}

static struct module *module_of(struct modules *modules, struct process *process,
				const struct map_entry *entry, const char *root)
{
	const char *path = within_root(entry->path, root);
	int fd = maps_open_file(process, entry->start, entry->end);
	bool by_mapping = fd >= 0;

	if (!by_mapping) {
		AUTO(close) int by_path = open_in_root(process, path);
		fd = id_of(by_path).inode == entry->inode ? MOVE_FD(by_path) : -1;
	}
	return intern(modules, process, fd, path, key_of(fd, by_mapping));
}

static struct module *program_of(struct modules *modules, struct process *process, const char *root)
{
	g_autofree char *path =
		g_file_read_link(proc_path(process_live_tid(process), "exe").text, NULL);
	int fd = process_open_file(process, "exe", O_RDONLY);

	return intern(modules, process, fd, within_root(path ?: "", root), key_of(fd, false));
}

/* A file's code is in pieces once some of its pages have been moved or protected otherwise. */
static void append_range(GArray *ranges, struct code_range range)
{
	struct code_range *last =
		ranges->len ? &g_array_index(ranges, struct code_range, ranges->len - 1) : NULL;

	if (last && last->module == range.module && last->end == range.start &&
	    last->start - last->file_offset == range.start - range.file_offset)
		last->end = range.end;
	else
		g_array_append_val(ranges, range);
}

GArray *modules_scan(struct modules *modules, struct process *process)
{
	uint64_t now = clock_now_ns();
	g_autoptr(GArray) entries = maps_read(process);
	g_autofree char *root =
		g_file_read_link(proc_path(process_live_tid(process), "root").text, NULL);
	GArray *ranges = ARRAY_OF(struct code_range);

	for (guint i = 0; i < entries->len; i++) {
		const struct map_entry *entry = &g_array_index(entries, struct map_entry, i);
		struct moved_code code = { entry->start, entry->end, entry->file_offset, entry };
		struct moved_code moved;
		if (moved_code_find(process, entries, i, &moved))
			code = moved;
		else if (!entry->is_code)
			continue;

		struct module *module = code.home ? module_of(modules, process, code.home, root)
						  : program_of(modules, process, root);
		append_range(ranges, (struct code_range){ code.start, code.end, code.file_offset,
							  now, module });
	}
	return ranges;
}

uint64_t code_address_of(const struct code_range *code, uint64_t file_offset)
{
	uint64_t within = file_offset - code->file_offset;
	return within < code->end - code->start ? code->start + within : 0;
}

uint64_t code_first_probe(const struct code_range *code)
{
	const struct plan *plan = code->module->plan;
	return plan && plan->probe_count ? code_address_of(code, plan->probes[0].file_offset) : 0;
}

uint64_t code_pymalloc(const struct code_range *code)
{
	const struct pymalloc *pymalloc = code->module->pymalloc;
	return pymalloc ? code_address_of(code, pymalloc->malloc_file_offset) : 0;
}

bool modules_have_probe_at(struct modules *modules, struct process *process,
			   const struct module *module, uint64_t address)
{
	g_autoptr(GArray) ranges = modules_scan(modules, process);

	FOR_EACH(const struct code_range, code, ranges) {
		if (code->module == module && code_first_probe(code) == address)
			return true;
	}
	return false;
}

const struct module *modules_lock_allocator(struct modules *modules, struct hw_content_id content)
{
	g_mutex_lock(&modules->lock);
	FOR_EACH_POINTER(const struct module, module, modules->by_number) {
		if (module && module->plan && module->key.id.size_bytes == content.size_bytes &&
		    module->key.id.modified_ns == content.modified_ns)
			return module;
	}
	return NULL;
}

void modules_unlock(struct modules *modules)
{
	g_mutex_unlock(&modules->lock);
}

struct module *modules_add_logged(struct modules *modules, const char *path, const char *build_id)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	struct module *module = add(modules, -1, -1, path);

	module->logged_build_id = g_strdup(build_id ?: "");
	return module;
}

void module_set_file(struct module *module, int fd, int root_fd)
{
	module->file.fd = fd;
	module->file.root_fd = root_fd;
	module->key = key_of(fd, false);
}

static char *path_of(const struct hw_code_record *record)
{
	GString *path = g_string_new(NULL);
	for (size_t at = 0; at < record->names_bytes; at += strlen(record->names + at) + 1)
		g_string_prepend_c(g_string_prepend(path, record->names + at), '/');
	/* Its start did not fit, and the rest must not pass for some other file's whole path. */
	if (record->names_bytes >= HW_MAX_PATH)
		g_string_prepend(path, "...");
	return g_string_free(path, FALSE);
}

/* The address may hold another file by now, and so may the path. */
static int open_reported(struct process *process, const struct hw_code_record *record,
			 const char *path, bool *by_mapping)
{
	AUTO(close) int mapped = maps_open_file(process, record->start, record->end);
	struct hw_file_id id = id_of(mapped);
	*by_mapping = same_id(&id, &record->file);
	if (*by_mapping)
		return MOVE_FD(mapped);

	AUTO(close) int by_path = open_in_root(process, path);
	if (file_has_content(by_path, &record->file))
		return MOVE_FD(by_path);
	return file_has_content(mapped, &record->file) ? MOVE_FD(mapped) : -1;
}

struct code_range modules_mapped(struct modules *modules, struct process *process,
				 const struct hw_code_record *record)
{
	g_autofree char *path = path_of(record);
	bool by_mapping;
	int fd = open_reported(process, record, path, &by_mapping);
	struct module_key key =
		fd < 0 ? (struct module_key){ .id = record->file } : key_of(fd, by_mapping);

	return (struct code_range){ record->start, record->end, record->file_offset,
				    record->header.time_ns,
				    intern(modules, process, fd, path, key) };
}

struct module *modules_add_jit(struct modules *modules, struct process *process)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	struct module *module = add(modules, -1, process_open_root(process), JIT_MODULE);

	module->jit =
		perf_map_new(module->file.root_fd, process_own_pid(process),
			     process_started_unix_ns(process), module_file_quota(&module->file));
	module->symbols = symbol_list_new(module_file_quota(&module->file));
	return used_by(modules, process, module);
}

struct module *modules_add_python(struct modules *modules, struct process *process)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);

	if (!modules->python) {
		modules->python = add(modules, -1, -1, PYTHON_MODULE);
		modules->python->symbols =
			symbol_list_new(module_file_quota(&modules->python->file));
	}
	return used_by(modules, process, modules->python);
}

struct module *modules_listed(struct modules *modules, const char *name)
{
	if (strcmp(name, JIT_MODULE) != 0)
		return strcmp(name, PYTHON_MODULE) == 0 ? modules_add_python(modules, NULL) : NULL;

	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&modules->lock);
	if (!modules->logged_jit) {
		modules->logged_jit = add(modules, -1, -1, JIT_MODULE);
		modules->logged_jit->symbols =
			symbol_list_new(module_file_quota(&modules->logged_jit->file));
	}
	return modules->logged_jit;
}

const struct symbol *module_symbol(const struct module *module, uint64_t offset)
{
	uint32_t number = offset;

	if (module->jit && !(offset & JIT_NAMED)) {
		const char *name = perf_map_name(module->jit, perf_map_find(module->jit, offset));
		number = name ? jit_name_add(module->symbols, name) : 0;
	}
	return number ? symbol_list_get(module->symbols, number) : NULL;
}

struct names *module_names(struct module *module)
{
	if (!module->names && module_is_intact(module))
		module->names = names_open(&module->file);
	return module->names;
}
