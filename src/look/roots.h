/* look/roots.h: the variables, threads and other places that a graph's root pointers are in. */
#pragma once
#include "leaks/graph.h"
#include "look/python_graph.h"
#include "memory/memory_view.h"

/* A block belongs to the first class that leads to it. A thread's frames often point into what a
 * global holds. A direct mapping may be full of stale pointers, and so may the buffers that the C
 * library's own globals lead to, so both come late. Python's own variables lead to all of its
 * objects, so the globals of its modules and the locals of its functions come before them. */
enum root_class {
	CLASS_PYTHON_GLOBAL,
	CLASS_PYTHON_LOCAL,
	CLASS_GLOBAL,
	CLASS_THREAD,
	CLASS_OTHER,
	CLASS_COLLECTOR, /* these two have only weak pointers */
	CLASS_STALE,
	ROOT_CLASSES,
};

#define IN_UNREAD_HEAP 1

struct named_root {
	enum root_kind kind;
	uint64_t place;			/* a global's address, a thread's id, or IN_UNREAD_HEAP */
	const char *symbol;		/* mangled, or NULL */
	const struct loaded_file *file; /* of a global, or NULL */
	bool is_table;			/* many pointers close together, and no symbol */
	GArray *blocks;			/* uint32_t, as a graph's edges are */

	/* Of a root that Python adds. It has a variable or a label. */
	enum root_class python_class;
	const struct python_globals *globals;
	const struct python_global *variable;
	const char *label;
};

/* struct named_root, those with the better names first. `files` is from modules/loaded_files.h.
 * It frees the graph's list of roots. */
GArray *roots_group(struct graph *graph, GArray *files, const GArray *unread);

/* They borrow its globals. */
void roots_add_python(GArray *roots, struct python_roots *python);

enum root_class root_class_of(const struct named_root *root);
char *root_name(const struct named_root *root, const struct memory_view *memory, uint32_t pid);
