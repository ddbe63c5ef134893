#include "look/roots.h"

#include <inttypes.h>

#include "modules/loaded_files.h"
#include "proc/fields.h"
#include "symbols/demangle.h"

#define MOST_ROOTS 100000
#define TABLE_GAP_BYTES 256
#define FEWEST_TABLE_POINTERS 64
#define TABLE_ROUNDING_BYTES 1024 /* so that its name outlasts its first entry */

struct grouping {
	GArray *roots;
	GArray *files;
	GHashTable *by_key; /* each root's index, plus 1 */
};

static void clear_root(void *root)
{
	g_array_unref(((struct named_root *)root)->blocks);
}

static void add_pointer(struct grouping *grouping, struct named_root root,
			const struct root_pointer *pointer)
{
	if (grouping->roots->len >= MOST_ROOTS && root.kind == ROOT_GLOBAL)
		root = (struct named_root){ .kind = ROOT_GLOBAL };

	uint64_t key = root_make(root.kind, root.symbol ? (uintptr_t)root.symbol : root.place) |
		       (uint64_t)(root.symbol != NULL) << 55;
	size_t number =
		GPOINTER_TO_SIZE(g_hash_table_lookup(grouping->by_key, GSIZE_TO_POINTER(key)));
	if (!number) {
		root.blocks = ARRAY_OF(uint32_t);
		number = g_array_append_val(grouping->roots, root)->len;
		g_hash_table_insert(grouping->by_key, GSIZE_TO_POINTER(key),
				    GSIZE_TO_POINTER(number));
	}

	uint32_t edge = pointer->block | (pointer->is_weak ? WEAK_EDGE : 0);
	g_array_append_val(g_array_index(grouping->roots, struct named_root, number - 1).blocks,
			   edge);
}

static int by_place(const void *left, const void *right)
{
	const struct root_pointer *a = left, *b = right;
	return COMPARE(a->root, b->root);
}

/* With no symbol each word is a variable, but for a long row of them. */
static void add_nameless(struct grouping *grouping, GArray *pointers)
{
	const struct root_pointer *all = (const void *)pointers->data;

	g_array_sort(pointers, by_place);
	for (guint first = 0, end; first < pointers->len; first = end) {
		for (end = first + 1;
		     end < pointers->len && all[end].root - all[end - 1].root <= TABLE_GAP_BYTES;)
			end++;

		uint64_t start = root_place(all[first].root);
		bool is_table = end - first >= FEWEST_TABLE_POINTERS;
		for (guint i = first; i < end; i++) {
			uint64_t place = is_table ? start : root_place(all[i].root);
			struct named_root root = { ROOT_GLOBAL, place, .is_table = is_table,
						   .file = loaded_files_find(grouping->files,
									     place) };
			add_pointer(grouping, root, &all[i]);
		}
	}
}

/* By its symbol too, for a static program. */
static bool is_the_c_librarys(const struct named_root *root)
{
	const char *name = root->file ? strrchr(root->file->file.path, '/') : NULL;

	return (name &&
		(g_str_has_prefix(name, "/libc.so") || g_str_has_prefix(name, "/libc-2."))) ||
	       (root->symbol && g_str_has_prefix(root->symbol, "_IO_"));
}

/* It has Python's caches and free lists, with the addresses that objects once had. */
static bool is_pythons_state(const struct named_root *root)
{
	return g_strcmp0(root->symbol, "_PyRuntime") == 0;
}

enum root_class root_class_of(const struct named_root *root)
{
	if (root->variable || root->label)
		return root->python_class;
	if (root->kind == ROOT_GLOBAL)
		return is_the_c_librarys(root) || is_pythons_state(root) ? CLASS_OTHER
									 : CLASS_GLOBAL;
	return root->kind == ROOT_THREAD ? CLASS_THREAD : CLASS_OTHER;
}

/* The program lies below its libraries. */
static int compare_roots(const void *left, const void *right)
{
	const struct named_root *a = left, *b = right;
	return COMPARE(a->kind, b->kind) ?: COMPARE(!a->file, !b->file) ?: COMPARE(a->file, b->file) ?: COMPARE(!a->symbol, !b->symbol) ?: COMPARE(a->place, b->place);
}

GArray *roots_group(struct graph *graph, GArray *files, const GArray *unread)
{
	g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) nameless = ARRAY_OF(struct root_pointer);
	struct grouping grouping = { ARRAY_OF(struct named_root), files, by_key };

	g_array_set_clear_func(grouping.roots, clear_root);
	FOR_EACH(const struct root_pointer, pointer, graph->roots) {
		struct named_root root = { root_kind(pointer->root),
					   .place = root_place(pointer->root) };
		struct loaded_file *file =
			root.kind == ROOT_GLOBAL ? loaded_files_find(files, root.place) : NULL;

		if (file) {
			root.file = file;
			root.symbol = loaded_file_variable(file, root.place);
		} else if (root.kind == ROOT_THREAD || root.kind == ROOT_REGISTER) {
			root.kind = ROOT_THREAD;
		} else if (root.kind == ROOT_GLOBAL || root.kind == ROOT_UNTRACKED) {
			root.kind = ROOT_UNTRACKED;
			root.place = spans_find(unread, root.place) ? IN_UNREAD_HEAP : 0;
		}
		if (file && !root.symbol)
			g_array_append_val(nameless, *pointer);
		else
			add_pointer(&grouping, root, pointer);
	}
	g_clear_pointer(&graph->roots, g_array_unref);
	add_nameless(&grouping, nameless);
	g_array_sort(grouping.roots, compare_roots);
	return grouping.roots;
}

static void add_labelled(GArray *roots, const char *label, enum root_class class, GArray *blocks)
{
	struct named_root root = { class == CLASS_PYTHON_LOCAL ? ROOT_THREAD : ROOT_GLOBAL,
				   .blocks = blocks, .python_class = class, .label = label };
	if (blocks)
		g_array_append_val(roots, root);
}

void roots_add_python(GArray *roots, struct python_roots *python)
{
	const struct python_globals *globals = python->globals;

	FOR_EACH(const struct python_global, variable, globals->variables) {
		struct named_root root = { ROOT_GLOBAL,
					   .blocks = variable->later_blocks
							     ? g_array_ref(variable->later_blocks)
							     : ARRAY_OF(uint32_t),
					   .python_class = CLASS_PYTHON_GLOBAL, .globals = globals,
					   .variable = variable };
		if (variable->block != NO_BLOCK)
			g_array_append_val(root.blocks, variable->block);
		g_array_append_val(roots, root);
	}
	add_labelled(roots, "Python's modules", CLASS_PYTHON_GLOBAL,
		     g_array_ref(globals->module_blocks));
	add_labelled(roots, "a function's locals", CLASS_PYTHON_LOCAL, MOVE(python->locals));
	add_labelled(roots, "Python's collector", CLASS_COLLECTOR, MOVE(python->listed));
	add_labelled(roots, "a stale pointer", CLASS_STALE, MOVE(python->reached));
}

static char *global_name(const struct named_root *root)
{
	if (root->variable)
		return python_global_name(root->globals, root->variable);
	if (root->symbol)
		return demangle(root->symbol) ?: g_strndup(root->symbol, MAX_NAME_BYTES);
	if (!root->file)
		return g_strdup("other globals");

	g_autofree char *module = g_path_get_basename(root->file->file.path);
	uint64_t address =
		root->place - (root->file->elf ? root->file->bias : root->file->span.start);
	if (root->is_table)
		return g_strdup_printf("a table near %s+%#" PRIx64, module,
				       address - address % TABLE_ROUNDING_BYTES);
	return g_strdup_printf("%s+%#" PRIx64, module, address);
}

static char *thread_name(const struct memory_view *memory, uint32_t tid, uint32_t pid)
{
	if (tid == pid)
		return g_strdup("the main thread");
	if (!tid)
		return g_strdup("a thread");

	g_autofree char *path = g_strdup_printf("task/%u/comm", tid);
	g_autofree char *comm = fields_read(memory->directory_fd, path, NULL);
	return comm ? g_strdup_printf("thread %u (%s)", tid, g_strchomp(comm))
		    : g_strdup_printf("thread %u", tid);
}

char *root_name(const struct named_root *root, const struct memory_view *memory, uint32_t pid)
{
	if (root->label)
		return g_strdup(root->label);
	switch (root->kind) {
	case ROOT_GLOBAL:
		return global_name(root);
	case ROOT_THREAD:
		return thread_name(memory, root->place, pid);
	case ROOT_EPOLL:
		return g_strdup("epoll");
	case ROOT_KERNEL:
		return g_strdup("the kernel");
	default:
		return g_strdup(root->place == IN_UNREAD_HEAP ? "heap that was not read"
							      : "a direct mapping");
	}
}
