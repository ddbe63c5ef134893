/* proc/files.h: the files in /proc of a process or thread that is known only by its id.
 * The id may have passed to another meanwhile, unless it is traced or a child of heapwatch.
 * proc/process.h has a handle that rules that out. */
#pragma once
#include <fcntl.h>
#include <glib.h>

#include "proc/fields.h"

struct proc_path {
	char text[96];
};

/* /proc/ID/ and then the name, such as "task/%u/status" or "fd/%d". */
struct proc_path proc_path(uint32_t id, const char *name_format, ...)
	__attribute__((format(printf, 2, 3)));

/* The whole of such a file, or NULL. */
#define proc_read(id, ...) fields_read(AT_FDCWD, proc_path(id, __VA_ARGS__).text, NULL)

/* Returns a descriptor or a negative errno. The name "" gives the directory. */
int proc_open(uint32_t id, const char *name, int flags);

/* The name there of the file that is mapped over exactly this range. Only root may open it. */
struct proc_path proc_mapped_file_name(uint64_t start, uint64_t end);

/* A number that changes when the process calls exec. 0 if it cannot be read. */
uint64_t proc_program_mark(uint32_t id);

GArray *proc_other_pids(void); /* uint32_t, of every process but heapwatch */
