#include "memory/memory_view.h"

#include <errno.h>

#include "base/page.h"
#include "memory/pagemap.h"
#include "proc/fields.h"
#include "proc/files.h"

#define BUFFER_BYTES (256 << 10)
#define SPARE_BYTES 128
#define GATE_PATH "/memfd:heapwatch"
#define AIO_RING_PATH "/[aio]"

bool memory_view_covers(const struct map_entry *region)
{
	const char *path = region->path ?: "";
	return !region->is_device && !g_str_has_prefix(path, GATE_PATH) &&
	       !g_str_has_prefix(path, AIO_RING_PATH) &&
	       (!region->is_shared || region->may_become_writable);
}

int memory_view_open(uint32_t tid, struct error *err, struct memory_view **out)
{
	AUTO(memory_view_close) struct memory_view *memory = g_new0(struct memory_view, 1);

	memory->directory_fd = proc_open(tid, "", O_PATH);
	/* Unlike process_vm_readv, this does not unshare the pages of a process that has forked. */
	memory->memory_fd = openat(memory->directory_fd, "mem", O_RDONLY | O_CLOEXEC);
	memory->pagemap_fd = openat(memory->directory_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	memory->buffer = g_malloc0(BUFFER_BYTES + SPARE_BYTES);
	memory->runs = ARRAY_OF(struct span);

	g_autofree char *smaps = fields_read(memory->directory_fd, "smaps", NULL);
	memory->regions = maps_parse(smaps);
	bool ok = memory->memory_fd >= 0 && memory->regions->len;
	FOR_EACH(const struct map_entry, region, memory->regions) {
		struct span all = { region->start, region->end };
		if (ok && region->written_bytes && memory_view_covers(region))
			ok = pagemap_find_runs(memory->pagemap_fd, all, region->is_shared,
					       memory->runs);
	}
	if (!ok)
		return error_errno(err, -errno ?: -ESRCH, "reading its memory through /proc/%u",
				   tid);
	*out = MOVE(memory);
	return 0;
}

void memory_view_close(struct memory_view *memory)
{
	auto_close(&memory->directory_fd);
	auto_close(&memory->memory_fd);
	auto_close(&memory->pagemap_fd);
	g_array_unref(memory->regions);
	g_array_unref(memory->runs);
	g_free(memory->buffer);
	g_free(memory);
}

/* A guard page inside a mapping passes for swapped, and before Linux 6.15 has no mark of its own.
 * But what the kernel cannot bring back for us, it cannot for the program either. */
static bool is_absent(const struct memory_view *memory, uint64_t page)
{
	uint64_t entry;
	return pagemap_read(memory->pagemap_fd, page, 1, &entry) && !(entry & PAGEMAP_PRESENT);
}

bool memory_view_buffer(struct memory_view *memory, uint64_t start, uint64_t end)
{
	ssize_t got = pread(memory->memory_fd, memory->buffer, MIN(end - start, BUFFER_BYTES),
			    (off_t)start);
	if (got < 0 && is_absent(memory, start)) {
		got = (ssize_t)page_bytes();
		memset(memory->buffer, 0, page_bytes());
	}
	memory->buffered = (struct span){ start, start + MAX(got, 0) };
	if (got > 0)
		memory->buffer[got / 8] = memory_view_word(memory, memory->buffered.end);
	return got > 0;
}

void memory_view_words(const struct memory_view *memory, uint64_t address, uint64_t *words,
		       size_t count)
{
	uint64_t end = address + count * 8;

	if (address < end && address >= memory->buffered.start && end <= memory->buffered.end) {
		memcpy(words, memory->buffer + (address - memory->buffered.start) / 8, count * 8);
		return;
	}
	memset(words, 0, count * 8);
	for (uint64_t at = address; at < end;) {
		const struct span *run = spans_find(memory->runs, at);
		uint64_t to = MIN(end, run ? run->end : (at | (page_bytes() - 1)) + 1);
		if (to < at)
			return;
		if (run &&
		    pread(memory->memory_fd, words + (at - address) / 8, to - at, (off_t)at) < 0)
			to = MIN(to, (at | (page_bytes() - 1)) + 1);
		at = to;
	}
}

uint64_t memory_view_word(const struct memory_view *memory, uint64_t address)
{
	uint64_t word;
	memory_view_words(memory, address, &word, 1);
	return word;
}
