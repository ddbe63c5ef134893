#include "memory/memory_view.h"

#include <sys/syscall.h>

#include "base/page.h"

#define SPARE_BYTES 128
/* No larger than a page, so that a line is within one run or outside all. */
#define LINE_BYTES (4U << 10)
#define CACHE_LINES 256

struct memory_cache {
	bool is_gone;
	uint64_t tags[CACHE_LINES]; /* each line's address, plus 1; 0 if it is empty */
	uint8_t lines[CACHE_LINES][LINE_BYTES];
};

struct memory_view *memory_view_new(struct memory_source *source, GArray *regions)
{
	return NEW(struct memory_view, .regions = regions, .runs = ARRAY_OF(struct span),
		   .resident = ARRAY_OF(struct span), .swapped = ARRAY_OF(struct span),
		   .root_fd = -1, .buffer = g_malloc0(MEMORY_BUFFER_BYTES + SPARE_BYTES),
		   .memory_fd = -1, .directory_fd = -1, .pagemap_fd = -1, .source = source,
		   .cache = g_new0(struct memory_cache, 1));
}

void memory_view_close(struct memory_view *memory)
{
	memory->source->close(memory->source);
	auto_close(&memory->root_fd);
	auto_close(&memory->directory_fd);
	auto_close(&memory->memory_fd);
	auto_close(&memory->pagemap_fd);
	g_array_unref(memory->regions);
	g_array_unref(memory->runs);
	g_array_unref(memory->resident);
	g_array_unref(memory->swapped);
	g_clear_pointer(&memory->huge, g_array_unref);
	g_free(memory->buffer);
	g_free(memory->cache);
	g_free(memory);
}

bool memory_view_has_failed(const struct memory_view *memory)
{
	return memory->cache->is_gone || memory_view_is_cancelled(memory);
}

/* A page that has nothing to give reads as zeros. */
static bool read_in_run(const struct memory_view *memory, uint64_t address, uint8_t *bytes,
			size_t count)
{
	bool is_whole = true;

	for (size_t done = 0; done < count;) {
		ssize_t got = memory_view_has_failed(memory)
				      ? 0
				      : memory->source->read(memory->source, address + done,
							     bytes + done, count - done);
		memory->cache->is_gone |= got < 0;
		if (got <= 0) {
			size_t to_next_page = page_bytes() - (address + done) % page_bytes();
			got = (ssize_t)MIN(count - done, to_next_page);
			memset(bytes + done, 0, got);
			is_whole = false;
		}
		done += got;
	}
	return is_whole;
}

bool memory_view_read_fresh(const struct memory_view *memory, uint64_t address, void *bytes,
			    size_t count)
{
	size_t next = spans_from(memory->runs, address);
	bool is_whole = true;

	for (size_t done = 0, part; done < count; done += part) {
		const struct span *run = next < memory->runs->len
						 ? &g_array_index(memory->runs, struct span, next)
						 : NULL;
		uint64_t at = address + done;

		if (run && run->start <= at) {
			part = MIN(count - done, run->end - at);
			is_whole &= read_in_run(memory, at, (uint8_t *)bytes + done, part);
			next++;
		} else {
			part = run ? MIN(count - done, run->start - at) : count - done;
			memset((uint8_t *)bytes + done, 0, part);
			is_whole = false;
		}
	}
	return is_whole;
}

static void fill_buffer(struct memory_view *memory, uint64_t start, size_t count)
{
	memory_view_read_fresh(memory, start, memory->buffer, count + sizeof(uint64_t));
	memory->buffered = (struct span){ start, start + count };
	if (memory->meter)
		memory->meter->read_bytes += count;
}

bool memory_view_buffer(struct memory_view *memory, uint64_t start, uint64_t end)
{
	fill_buffer(memory, start, MIN(end - start, MEMORY_BUFFER_BYTES));
	return !memory_view_has_failed(memory);
}

const void *memory_view_refill(struct memory_view *memory, uint64_t address, size_t count)
{
	g_assert(count <= MEMORY_BUFFER_BYTES / 2);
	uint64_t start = address & -8ULL;
	const struct span *run = spans_find(memory->runs, address);
	size_t needed = (address - start + count + 7) & -8UL;
	size_t in_run = run ? MIN(run->end - start, MEMORY_BUFFER_BYTES) : 0;

	fill_buffer(memory, start, MAX(needed, in_run));
	if (memory->buffered.end < start)
		memory->buffered.end = start;
	return (const char *)memory->buffer + (address - start);
}

/* NULL if it is not in a run. */
static const uint8_t *cached_line(const struct memory_view *memory, uint64_t start)
{
	struct memory_cache *cache = memory->cache;
	size_t place = (start / LINE_BYTES * 0x9e3779b97f4a7c15ULL >> 32) % CACHE_LINES;

	if (cache->tags[place] == start + 1)
		return cache->lines[place];
	if (!memory_view_has(memory, start))
		return NULL;
	bool is_read = read_in_run(memory, start, cache->lines[place], LINE_BYTES);
	cache->tags[place] = is_read ? start + 1 : 0;
	return is_read ? cache->lines[place] : NULL;
}

bool memory_view_read(const struct memory_view *memory, uint64_t address, void *bytes, size_t count)
{
	const struct span *buffered = &memory->buffered;

	if (address >= buffered->start && address < buffered->end &&
	    count <= buffered->end - address) {
		const struct span *run = spans_find(memory->runs, address);
		if (run && count <= run->end - address) {
			memcpy(bytes, (const char *)memory->buffer + (address - buffered->start),
			       count);
			return true;
		}
	}
	if (count > LINE_BYTES)
		return memory_view_read_fresh(memory, address, bytes, count);

	bool is_whole = true;
	for (size_t done = 0, part; done < count; done += part) {
		size_t offset = (address + done) % LINE_BYTES;
		const uint8_t *line = cached_line(memory, address + done - offset);

		part = MIN(count - done, LINE_BYTES - offset);
		if (line)
			memcpy((uint8_t *)bytes + done, line + offset, part);
		else
			memset((uint8_t *)bytes + done, 0, part);
		is_whole &= line != NULL;
	}
	return is_whole;
}

void memory_view_forget(struct memory_view *memory)
{
	memory->buffered = (struct span){ 0 };
	memset(memory->cache->tags, 0, sizeof(memory->cache->tags));
}

bool memory_view_may_hold_globals(const struct memory_view *memory, const struct map_entry *region)
{
	bool follows_file = region != (const void *)memory->regions->data && region[-1].is_file &&
			    region[-1].end == region->start;
	return !region->is_shared && (region->is_file || follows_file);
}

bool memory_view_is_busy_call(long number)
{
	return number < 0 || number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
	       number == SYS_mprotect || number == SYS_madvise || number == SYS_brk ||
	       number == SYS_sched_yield;
}
