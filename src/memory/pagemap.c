#include "memory/pagemap.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/page.h"

#define ENTRIES_PER_READ (32 << 10)

/* PAGEMAP_SCAN, of Linux 6.7, is newer than Debian 12's headers. */
struct page_query {
	uint64_t size, flags, start, end, walk_end, found, found_room, max_pages;
	uint64_t inverted, all_of, any_of, returned;
};
struct found_pages {
	struct span span;
	uint64_t categories;
};
#define QUERY_PAGES _IOWR('f', 16, struct page_query)
enum {
	IS_FILE = 1 << 2,
	IS_PRESENT = 1 << 3,
	IS_SWAPPED = 1 << 4,
	IS_ZERO_PAGE = 1 << 5,
};

bool pagemap_read(int pagemap, uint64_t start, size_t count, uint64_t *entries)
{
	size_t bytes = count * sizeof(*entries);
	ssize_t got =
		pread(pagemap, entries, bytes, (off_t)(start / page_bytes() * sizeof(*entries)));
	size_t got_bytes = MAX(got, 0);

	memset((char *)entries + got_bytes, 0, bytes - got_bytes);
	return got_bytes == bytes;
}

static bool query_runs(int pagemap, struct span range, bool with_file_pages, GArray *runs)
{
	struct found_pages found[256];
	uint64_t unwanted = IS_ZERO_PAGE | (with_file_pages ? 0 : IS_FILE);
	struct page_query query = { .size = sizeof(query),
				    .walk_end = range.start,
				    .end = range.end,
				    .found = (uintptr_t)found,
				    .found_room = G_N_ELEMENTS(found),
				    .inverted = unwanted,
				    .all_of = unwanted,
				    .any_of = IS_PRESENT | IS_SWAPPED,
				    .returned = IS_PRESENT | IS_SWAPPED };

	while ((query.start = query.walk_end) < query.end) {
		int count = ioctl(pagemap, QUERY_PAGES, &query);
		if (count < 0)
			return false;
		for (int i = 0; i < count; i++)
			g_array_append_val(runs, found[i].span);
		/* Some kernels give a `walk_end` that lies before what they have reported. */
		if (count)
			query.walk_end = MAX(query.walk_end, found[count - 1].span.end);
	}
	return true;
}

/* Older kernels take time for each page of address space, used or not. */
static bool read_runs(int pagemap, struct span range, bool with_file_pages, GArray *runs)
{
	const size_t room = MIN(ENTRIES_PER_READ, (range.end - range.start) / page_bytes());
	g_autofree uint64_t *entries = g_new(uint64_t, room);
	uint64_t last_state = 0;

	for (uint64_t page = range.start; page < range.end;) {
		size_t count = MIN(room, (range.end - page) / page_bytes());
		if (!pagemap_read(pagemap, page, count, entries))
			return false;
		for (size_t i = 0; i < count; i++, page += page_bytes()) {
			bool is_wanted = with_file_pages || !(entries[i] & PAGEMAP_FILE);
			uint64_t state = is_wanted ? entries[i] & PAGEMAP_EXISTS : 0;
			if (state && state != last_state)
				g_array_append_val(runs, ((struct span){ page, page }));
			if (state)
				g_array_index(runs, struct span, runs->len - 1).end += page_bytes();
			last_state = state;
		}
	}
	return true;
}

bool pagemap_find_runs(int pagemap, struct span range, bool with_file_pages, GArray *runs)
{
	return query_runs(pagemap, range, with_file_pages, runs) ||
	       (errno == ENOTTY && read_runs(pagemap, range, with_file_pages, runs));
}
