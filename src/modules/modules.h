/* modules/modules.h: every file that a target has had mapped executable.
 * Each stays open for the table's life, or until its last user is removed, which is how names
 * survive the target. Thread-safe. */
#pragma once
#include "allocators/plan.h"
#include "heapwatch/guard.h"
#include "heapwatch/records.h"
#include "proc/process.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/pymalloc.h"
#include "symbols/perf_map.h"
#include "symbols/symbol_list.h"
#include "unwind/code_map.h"

/* Snapshots and clones of a file system differ only in their device. But overlayfs gives a file
 * one device by its path and another by its mapping, so only the latter's counts. */
struct module_key {
	struct hw_file_id id;
	dev_t device; /* 0 matches any */
};

struct module {
	uint32_t number; /* what frames call it */
	struct module_key key;
	struct module_file file; /* its fd is negative if it could not be opened */
	struct plan *plan;	 /* NULL if it has no allocator that can be probed */
	char *plan_failure;	 /* why one that it has cannot be, or NULL */
	struct perf_map *jit;	 /* set instead for one process's code outside any file */
	char *logged_build_id;	 /* set for a file that an event log names; "" if it gives none */
	struct python_interpreter *python; /* set if it holds CPython, unless `no_python` */
	struct pymalloc *pymalloc;	   /* likewise, if that starts with pymalloc */
	bool hides_pymalloc;		   /* it may, but the tables were not found */
	/* The names in a module that is no file. Except in a JIT's, an offset is a number here. */
	struct symbol_list *symbols;
	unsigned users;

	struct cfi *cfi;     /* the resolver's, opened on first use */
	struct names *names; /* likewise, of whoever takes snapshots */
};

/* In a JIT module, an offset with this bit is the number of a symbol in its list. Any other is
 * an address that had no name yet. */
#define JIT_NAMED (1ULL << 63)

struct module_options {
	/* --allocator: probe only this file. The prefix may be NULL. */
	const char *allocator_file;
	const char *allocator_prefix;
	const struct debug_search *debug;
	bool reuses_numbers; /* those of modules that have lost their last user */
	bool no_python;
};

struct modules *modules_new(struct module_options options);
void modules_free(struct modules *modules);
DEFINE_AUTO(struct modules, modules_free)
const struct module_options *modules_options(const struct modules *modules);

/* A user has every module that is found through it, until it is removed. Either every process
 * is a user or none is. A module that has lost its last user is closed. */
void modules_add_user(struct modules *modules, struct process *process);
void modules_remove_user(struct modules *modules, struct process *process);

struct module *modules_get(struct modules *modules, uint32_t number);

/* A struct code_range for each file that the process has mapped executable now, or has replaced by
 * a copy at the same address. */
GArray *modules_scan(struct modules *modules, struct process *process);

/* The same for one that the kernel reported. The process may be gone by now. */
struct code_range modules_mapped(struct modules *modules, struct process *process,
				 const struct hw_code_record *record);

/* Whether the process has the module mapped now, with its first probe at that address. */
bool modules_have_probe_at(struct modules *modules, struct process *process,
			   const struct module *module, uint64_t address);

/* An allocator with that content, which may lose its last user at any time; or NULL. So the table
 * stays locked, in either case, until modules_unlock. */
const struct module *modules_lock_allocator(struct modules *modules, struct hw_content_id content);
void modules_unlock(struct modules *modules);

/* A file that is known only by what an event log says. It has no names until module_set_file. */
struct module *modules_add_logged(struct modules *modules, const char *path, const char *build_id);
void module_set_file(struct module *module, int fd, int root_fd); /* only the root is lent */

/* For an event log: the one module of that name whose frames are all in its `symbols`. NULL unless
 * the name is that of a JIT's or of Python's. */
struct module *modules_listed(struct modules *modules, const char *name);

struct module *modules_add_jit(struct modules *modules, struct process *process);

/* The one module of Python lines. `process` may be NULL if none is a user. */
struct module *modules_add_python(struct modules *modules, struct process *process);

/* What a frame in a module with `symbols` is called, or NULL if it has no name yet. */
const struct symbol *module_symbol(const struct module *module, uint64_t offset);

/* By its size and time. Overlayfs gives a file one inode number here and another there. */
bool file_has_content(int fd, const struct hw_file_id *id);

/* False once the file has been written over, and no longer holds the code that ran. */
bool module_is_intact(const struct module *module);

/* For whoever takes snapshots. NULL if the file was written over before it was needed. */
struct names *module_names(struct module *module);

/* Where the code range has that part of its file, or its first probe; 0 if it does not. */
uint64_t code_address_of(const struct code_range *code, uint64_t file_offset);
uint64_t code_first_probe(const struct code_range *code);
uint64_t code_pymalloc(const struct code_range *code); /* likewise, pymalloc's malloc */
