/* memory/shared_pages.h: the pages of shared mappings that are not in a process's page table.
 *
 * They keep their contents when they are evicted, swapped out, dropped with madvise or inherited
 * by a child. They are read from the file behind the mapping, which makes no page of a hole. That
 * may wait for a disk, so it is done after the process has been let go. */
#pragma once
#include "memory/memory_view.h"

/* An element for each mapping that has such pages. It keeps the files, and outlives the view. */
GArray *shared_pages_find(const struct memory_view *memory);

/* `bytes` are whole pages, followed by the next word of the file and room to spare. */
typedef void shared_pages_visitor(const uint8_t *bytes, size_t size_bytes, void *context);

/* False if some could not be read. */
bool shared_pages_read(const GArray *pages, shared_pages_visitor *visit, void *context);
