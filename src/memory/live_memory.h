/* memory/live_memory.h: a view of a process's memory, through /proc. */
#pragma once
#include "base/error.h"
#include "memory/memory_view.h"

/* Of a process that goes on running. The runs have only its private pages that are resident, and
 * no request holds up its own mmap for long. `meter` may be NULL. */
int live_memory_of_running(uint32_t tid, struct memory_meter *meter, struct error *err,
			   struct memory_view **out);

/* Of one that is stopped. The runs have all that may hold a pointer: swapped and shared pages too.
 */
int live_memory_of_stopped(uint32_t tid, struct error *err, struct memory_view **out);

/* As memory_view_read, but it also gives private pages that have become resident since the view was
 * opened. It accepts any view. */
void live_memory_read_anew(const struct memory_view *memory, uint64_t address, void *bytes,
			   size_t count);

/* How much of its own memory has come since such a view was opened, or gone if that is more. */
uint64_t live_memory_changed_bytes(const struct memory_view *memory);

/* False for a region that has no runs whatever its pages: a device's, heapwatch's own, or one that
 * only others can write. */
bool live_memory_covers(const struct map_entry *region);

bool live_memory_is_gate(const struct map_entry *region);
