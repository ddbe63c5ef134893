/* A memory view of bytes that a test lays out, at addresses of its choice. */
#pragma once
#include "memory/memory_view.h"

struct memory_view *made_memory_new(void);

/* Adds a private, writable and resident region above all the others, and returns its bytes, which
 * are zeros and may be changed until they are first read. `path` is NULL for anonymous memory. */
void *made_memory_add(struct memory_view *memory, uint64_t start, size_t size_bytes,
		      const char *path);

/* Where a test writes what is at that address; NULL if no region has it. */
void *made_memory_at(struct memory_view *memory, uint64_t address);
