/* memory/memory_view.h: a process's address space: its regions, the pages that it has written, and
 * what they hold. Reading leaves it as it was: no page is made, copied or fetched from a file, and
 * no device is touched. The regions and pages are those of when the view was opened. */
#pragma once
#include "base/cleanup.h"
#include "base/error.h"
#include "memory/spans.h"
#include "proc/maps_parser.h"

struct memory_view {
	GArray *regions; /* struct map_entry, in address order */
	GArray *runs;	 /* struct span, likewise: the pages to read. None crosses regions,
			  * and a guard page ends one. */

	struct span buffered;
	uint64_t *buffer; /* followed by the next word of memory, and room to spare */

	int memory_fd; /* reads outside the runs too, so only where that is known to be safe */

	/* Only for memory/. */
	int directory_fd; /* /proc/TID */
	int pagemap_fd;
};

int memory_view_open(uint32_t tid, struct error *err, struct memory_view **out);
void memory_view_close(struct memory_view *memory);
DEFINE_AUTO(struct memory_view, memory_view_close)

/* False for a region that has no runs whatever its pages: a device's, heapwatch's own, or one that
 * only others can write. */
bool memory_view_covers(const struct map_entry *region);

/* Buffers as much of a run as fits, from `start` on. False if it cannot be read. */
bool memory_view_buffer(struct memory_view *memory, uint64_t start, uint64_t end);

/* Aligned words from anywhere. What is not in a run reads as zeros. */
void memory_view_words(const struct memory_view *memory, uint64_t address, uint64_t *words,
		       size_t count);
uint64_t memory_view_word(const struct memory_view *memory, uint64_t address);
