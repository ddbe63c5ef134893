/* memory/memory.h: the memory of a stopped process, read so that it is left as it was: no page is
 * made, copied or fetched from a file, and no device is touched. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/page.h"
#include "base/span.h"

struct region {
	struct span span;
	uint64_t written_bytes; /* at most this much can hold pointers; 0 if it is not to be read */
	uint64_t file_offset;
	bool is_shared;
	bool is_file;
	bool may_be_partly_mapped; /* shared, with pages that are not in the page table */
	bool is_writable;
	bool is_executable;
	bool is_main_stack;
};

struct memory_view {
	int directory_fd; /* /proc/TID */
	int memory_fd;
	int pagemap_fd;
	GArray *regions; /* struct region, in address order */
	GArray *runs;	 /* struct span, likewise: the pages to read. None crosses regions,
			  * and a guard page ends one. */

	struct span buffered;
	uint64_t *buffer; /* followed by the next word of memory, and room to spare */
};

int memory_open(uint32_t tid, struct error *err, struct memory_view **out);
void memory_close(struct memory_view *memory);
DEFINE_AUTO(struct memory_view, memory_close)

GArray *regions_parse(const char *smaps);

/* In a sorted array of anything that starts with a span, the one with this address, or NULL. */
const void *spans_find(GArray *spans, uint64_t address);
int spans_compare(const void *left, const void *right);

/* Buffers as much of a run as fits, from `start` on. False if it cannot be read. */
bool memory_buffer(struct memory_view *memory, uint64_t start, uint64_t end);

/* Aligned words from anywhere. What is not in a run reads as zeros. */
void memory_read(const struct memory_view *memory, uint64_t address, uint64_t *words, size_t count);
uint64_t memory_word(const struct memory_view *memory, uint64_t address);
