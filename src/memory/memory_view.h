/* memory/memory_view.h: an address space, live or from a core: its regions, the pages that it has
 * written, and what they hold. Reading leaves a process as it was: no page is made, copied or
 * fetched from a file, and no device is touched. The regions and pages are those of when the view
 * was opened. A view belongs to one thread at a time. */
#pragma once
#include "base/cleanup.h"
#include "memory/spans.h"
#include "proc/maps_parser.h"

#define MEMORY_BUFFER_BYTES (256 << 10)

/* Where a view's bytes come from. A provider embeds one. */
struct memory_source {
	/* Part of one run. Returns how many bytes it gave, or 0 if the first page has none now, or
	 * -1 if no read will ever work again. */
	ssize_t (*read)(struct memory_source *source, uint64_t address, void *bytes, size_t count);
	/* The very file that the region maps. Returns a descriptor or a negative errno. */
	int (*open_file)(struct memory_source *source, const struct map_entry *region);
	void (*close)(struct memory_source *source);
};

/* Shared with another thread. */
struct memory_meter {
	_Atomic uint64_t read_bytes; /* through the buffer */
	_Atomic uint64_t expected_bytes;
	_Atomic bool is_cancelled;
};

struct memory_view {
	GArray *regions; /* struct map_entry, in address order */
	GArray *runs;	 /* struct span, likewise: the pages to read. None crosses regions,
			  * and a guard page ends one. */

	/* struct span, likewise: private pages that hold the process's own data. Of a running
	 * process the swapped ones are in no run, since reading would bring them back. */
	GArray *resident;
	GArray *swapped;
	GArray *huge; /* those resident ones that are in huge pages; NULL if that is not known */

	bool is_still; /* the process is stopped, or this is a core */
	bool is_core;
	bool has_busy_thread; /* when it is still: some thread may be inside an allocator */
	int root_fd; /* under which the regions' paths mean what they did to the process; or -1 */
	struct memory_meter *meter; /* or NULL */

	struct span buffered;
	uint64_t *buffer; /* followed by the next word of memory, and room to spare */

	/* Of a live process; otherwise -1. */
	int memory_fd;	  /* reads outside the runs too, so only where that is known to be safe */
	int directory_fd; /* /proc/TID */
	int pagemap_fd;

	/* Only for memory_view.c. */
	struct memory_source *source;
	struct memory_cache *cache;
};

/* Takes ownership of both. The caller fills in the lists of pages, which start empty. */
struct memory_view *memory_view_new(struct memory_source *source, GArray *regions);
void memory_view_close(struct memory_view *memory);
DEFINE_AUTO(struct memory_view, memory_view_close)

static inline bool memory_view_is_cancelled(const struct memory_view *memory)
{
	return memory->meter && memory->meter->is_cancelled;
}

/* True once the process has gone or the meter is cancelled. From then on all reads as zeros, so
 * nothing that was worked out since is of any use. */
bool memory_view_has_failed(const struct memory_view *memory);

static inline bool memory_view_has(const struct memory_view *memory, uint64_t address)
{
	return spans_find(memory->runs, address);
}

/* For reading in rising order. Buffers as much of a run as fits, from `start` on, which is a
 * multiple of 8. False if it cannot be read. */
bool memory_view_buffer(struct memory_view *memory, uint64_t start, uint64_t end);

const void *memory_view_refill(struct memory_view *memory, uint64_t address, size_t count);

/* For reading in rising order too: the bytes at an address, valid until the buffer is next filled.
 * There may be up to half a buffer of them. What is not in a run reads as zeros. */
static inline const void *memory_view_ahead(struct memory_view *memory, uint64_t address,
					    size_t count)
{
	uint64_t offset = address - memory->buffered.start;
	uint64_t held = memory->buffered.end - memory->buffered.start;

	if (G_LIKELY(offset < held && count <= held - offset))
		return (const char *)memory->buffer + offset;
	return memory_view_refill(memory, address, count);
}

/* For reading anywhere, from the buffer or a cache of recent pages. What is not in a run reads as
 * zeros, and makes the result false. */
bool memory_view_read(const struct memory_view *memory, uint64_t address, void *bytes,
		      size_t count);

static inline void memory_view_words(const struct memory_view *memory, uint64_t address,
				     uint64_t *words, size_t count)
{
	memory_view_read(memory, address, words, count * sizeof(*words));
}

static inline uint64_t memory_view_word(const struct memory_view *memory, uint64_t address)
{
	uint64_t word;

	if (address >= memory->buffered.start && address < memory->buffered.end &&
	    memory->buffered.end - address >= sizeof(word))
		memcpy(&word, (const char *)memory->buffer + (address - memory->buffered.start),
		       sizeof(word));
	else
		memory_view_read(memory, address, &word, sizeof(word));
	return word;
}

/* Past the buffer and the cache: as the bytes are now, in one read where that is possible. */
bool memory_view_read_fresh(const struct memory_view *memory, uint64_t address, void *bytes,
			    size_t count);

/* Empties the buffer and the cache, for another try at what a running process was changing. */
void memory_view_forget(struct memory_view *memory);

/* Returns a descriptor or a negative errno. It may wait for a disk, so not during a stop. */
static inline int memory_view_open_file(const struct memory_view *memory,
					const struct map_entry *region)
{
	return memory->source->open_file(memory->source, region);
}

/* For has_busy_thread: whether a thread in this system call, or in none if negative, counts. */
bool memory_view_is_busy_call(long number);

/* A file's variables are in its writable regions, and its zeroed ones at the start of the anonymous
 * memory that follows. Only the file says where those end. */
bool memory_view_may_hold_globals(const struct memory_view *memory, const struct map_entry *region);
