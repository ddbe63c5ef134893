#include "core/pages.h"

#include <elf.h>
#include <errno.h>

#include "base/page.h"
#include "memory/live_memory.h"

struct page_finder {
	const struct core_segments *segments;
	struct memory_view *memory;
	struct span data;    /* of the file: the latest stretch without a hole */
	uint64_t hole_start; /* of the hole before it */
};

static void add_page(GArray *spans, const struct map_entry *region, uint64_t page)
{
	struct span *last = spans->len ? &g_array_index(spans, struct span, spans->len - 1) : NULL;

	if (last && last->end == page && page != region->start)
		last->end += page_bytes();
	else
		g_array_append_val(spans, ((struct span){ page, page + page_bytes() }));
}

static void add_pages(struct memory_view *memory, struct map_entry *region, uint64_t start,
		      size_t bytes)
{
	const uint8_t *buffer = (const uint8_t *)memory->buffer;

	for (size_t at = 0; at + page_bytes() <= bytes; at += page_bytes()) {
		if (!buffer[at] && memcmp(buffer + at, buffer + at + 1, page_bytes() - 1) == 0)
			continue;
		if (live_memory_covers(region))
			add_page(memory->runs, region, start + at);
		if (region->is_shared)
			region->file_page_bytes += page_bytes();
		else
			add_page(memory->resident, region, start + at);
	}
}

/* The kernel leaves holes for untouched pages, where the file system can have them. */
static struct span data_from(struct page_finder *finder, uint64_t offset)
{
	if (offset < finder->hole_start || offset >= finder->data.end) {
		int fd = finder->segments->fd;
		off_t start = lseek(fd, (off_t)offset, SEEK_DATA);
		bool is_at_end = start < 0 && errno == ENXIO;
		off_t end = start < 0 ? -1 : lseek(fd, start, SEEK_HOLE);

		finder->hole_start = offset;
		finder->data =
			end > start ? (struct span){ start, end }
				    : (struct span){ is_at_end ? UINT64_MAX : offset, UINT64_MAX };
	}
	return (struct span){ MAX(offset, finder->data.start), finder->data.end };
}

static void search_segment(struct page_finder *finder, const struct core_segment *segment,
			   struct map_entry *region)
{
	struct memory_view *memory = finder->memory;

	for (uint64_t done = 0; done < segment->present_bytes && !memory_view_has_failed(memory);) {
		struct span data = data_from(finder, segment->offset + done);
		uint64_t from =
			MIN(data.start - segment->offset, segment->present_bytes) & -page_bytes();
		uint64_t to = MIN(data.end - segment->offset, segment->present_bytes);
		size_t bytes =
			MIN((to - from + page_bytes() - 1) & -page_bytes(), MEMORY_BUFFER_BYTES);

		add_pages(memory, region, segment->start + from,
			  core_segments_read(finder->segments, segment->start + from,
					     memory->buffer, bytes));
		if (memory->meter)
			memory->meter->read_bytes += from + bytes - done;
		done = from + bytes;
	}
}

/* Code and headers are in a core only to tell the file, or because a debugger wrote to them. */
static bool is_only_a_files(const struct map_entry *region)
{
	return region->is_file && !region->is_shared && !region->is_writable &&
	       (region->is_executable || !region->file_offset);
}

void core_pages_find(const struct core_segments *segments, struct memory_view *memory)
{
	struct page_finder finder = { .segments = segments, .memory = memory };

	FOR_EACH(const struct core_segment, segment, segments->list) {
		if (memory->meter)
			memory->meter->expected_bytes += segment->present_bytes;
	}
	FOR_EACH(struct map_entry, region, memory->regions) {
		const struct core_segment *segment = spans_find(segments->list, region->start);
		guint had = memory->runs->len;

		if (!segment || region->is_vdso || region->is_device || is_only_a_files(region))
			continue;
		search_segment(&finder, segment, region);
		/* gcore calls guard pages and reservations readable. */
		if (segments->is_gcore && !region->path && segment->flags == PF_R &&
		    memory->runs->len == had)
			region->is_accessible = false;
	}
	/* Whoever reads the view next starts its own count. */
	if (memory->meter)
		memory->meter->read_bytes = memory->meter->expected_bytes = 0;
}
