#include "memory/pagemap.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/page.h"

#define PAGES_PER_REQUEST 8192
#define BYTES_PER_QUERY (1ULL << 30) /* empty page tables take time too */
#define FRAME_MASK ((1ULL << 55) - 1)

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
	IS_HUGE = 1 << 6,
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

/* Only the privileged are told frame numbers; others get 0. */
static uint64_t find_zero_frame(void)
{
	AUTO(close) int own = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	volatile char *page =
		mmap(NULL, page_bytes(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t entry = 0;

	if (page == MAP_FAILED)
		return 0;
	if (!*page)
		pagemap_read(own, (uintptr_t)page, 1, &entry);
	munmap((void *)page, page_bytes());
	return entry & FRAME_MASK;
}

struct pagemap_search pagemap_search_begin(int pagemap)
{
	struct page_query nothing = { .size = sizeof(nothing) };
	bool is_quick = ioctl(pagemap, QUERY_PAGES, &nothing) == 0;
	uint64_t zero_frame = is_quick ? 0 : find_zero_frame();

	return (struct pagemap_search){ pagemap, is_quick, is_quick || zero_frame, zero_frame };
}

static unsigned state_of_categories(uint64_t categories)
{
	return (categories & IS_PRESENT ? PAGES_PRESENT : 0) |
	       (categories & IS_FILE ? PAGES_OF_FILE : 0) | (categories & IS_HUGE ? PAGES_HUGE : 0);
}

static bool query_pages(int pagemap, struct span range, pagemap_visitor *visit, void *context)
{
	struct found_pages found[256];
	struct page_query query = { .size = sizeof(query),
				    .walk_end = range.start,
				    .found = (uintptr_t)found,
				    .found_room = G_N_ELEMENTS(found),
				    .max_pages = PAGES_PER_REQUEST,
				    .inverted = IS_ZERO_PAGE,
				    .all_of = IS_ZERO_PAGE,
				    .any_of = IS_PRESENT | IS_SWAPPED,
				    .returned = IS_PRESENT | IS_SWAPPED | IS_FILE | IS_HUGE };

	while ((query.start = query.walk_end) < range.end) {
		query.end = MIN(range.end, (query.start | (BYTES_PER_QUERY - 1)) + 1);
		int count = ioctl(pagemap, QUERY_PAGES, &query);
		if (count < 0)
			return false;
		for (int i = 0; i < count; i++) {
			if (!visit(found[i].span, state_of_categories(found[i].categories),
				   context))
				return false;
		}
		/* Some kernels give a `walk_end` that lies before what they have reported. */
		if (count)
			query.walk_end = MAX(query.walk_end, found[count - 1].span.end);
		/* One huge page of hugetlbfs may be more than a request's worth. */
		if (query.walk_end == query.start)
			query.max_pages = 0;
	}
	return true;
}

/* A huge page fills what one page table would map, with frames that are aligned and in order. */
static bool is_huge(uint64_t address, const uint64_t *entries, size_t count)
{
	const size_t pages = page_bytes() / sizeof(uint64_t);
	uint64_t first = entries[0] & FRAME_MASK;

	if (count < pages || address / page_bytes() % pages || !first || first % pages)
		return false;
	for (size_t i = 0; i < pages; i++) {
		if (!(entries[i] & PAGEMAP_PRESENT) || (entries[i] & FRAME_MASK) != first + i)
			return false;
	}
	return true;
}

#define NO_PAGE UINT_MAX

static unsigned state_of_entry(const struct pagemap_search *search, uint64_t entry)
{
	unsigned file = entry & PAGEMAP_FILE ? PAGES_OF_FILE : 0;

	if (!(entry & PAGEMAP_PRESENT))
		return entry & PAGEMAP_SWAPPED ? file : NO_PAGE;
	if (search->zero_frame)
		return (entry & FRAME_MASK) == search->zero_frame ? NO_PAGE : PAGES_PRESENT | file;
	return PAGES_PRESENT | (file ?: entry & PAGEMAP_EXCLUSIVE ? 0 : PAGES_MAY_BE_ZERO);
}

static bool visit_entries(const struct pagemap_search *search, uint64_t start,
			  const uint64_t *entries, size_t count, pagemap_visitor *visit,
			  void *context)
{
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t address = start + first * page_bytes();
		unsigned state = state_of_entry(search, entries[first]);

		end = first + 1;
		if (is_huge(address, entries + first, count - first)) {
			state |= PAGES_HUGE;
			end = first + page_bytes() / sizeof(uint64_t);
		}
		while (end < count && state_of_entry(search, entries[end]) == state &&
		       !is_huge(start + end * page_bytes(), entries + end, count - end))
			end++;
		if (state != NO_PAGE &&
		    !visit((struct span){ address, start + end * page_bytes() }, state, context))
			return false;
	}
	return true;
}

static bool read_pages(const struct pagemap_search *search, struct span range,
		       pagemap_visitor *visit, void *context)
{
	g_autofree uint64_t *entries = g_new(uint64_t, PAGES_PER_REQUEST);

	for (uint64_t end; range.start < range.end; range.start = end) {
		end = MIN(range.end, (range.start | (PAGES_PER_REQUEST * page_bytes() - 1)) + 1);
		size_t count = (end - range.start) / page_bytes();
		if (!pagemap_read(search->pagemap, range.start, count, entries) ||
		    !visit_entries(search, range.start, entries, count, visit, context))
			return false;
	}
	return true;
}

bool pagemap_search(const struct pagemap_search *search, struct span range, pagemap_visitor *visit,
		    void *context)
{
	return search->is_quick ? query_pages(search->pagemap, range, visit, context)
				: read_pages(search, range, visit, context);
}
