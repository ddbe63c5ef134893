/* memory/mem_file.h: a process's memory, through its /proc/PID/mem.
 * The descriptor stays with one program: after an exec, these fail. */
#pragma once
#include <fcntl.h>

#include "proc/process.h"

static inline bool memory_read(int memory, uint64_t address, void *bytes, size_t length)
{
	return pread(memory, bytes, length, (off_t)address) == (ssize_t)length;
}

/* Works on code too, whose page then becomes the process's own copy. */
static inline bool memory_write(int memory, uint64_t address, const void *bytes, size_t length)
{
	return pwrite(memory, bytes, length, (off_t)address) == (ssize_t)length;
}

/* For a single read, with a descriptor of its own. */
static inline bool memory_read_once(struct process *process, uint64_t address, void *bytes,
				    size_t length)
{
	AUTO(close) int memory = process_open_file(process, "mem", O_RDONLY);
	return memory_read(memory, address, bytes, length);
}
