#include "engine/shared/page_checks.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/page.h"
#include "memory/pagemap.h"

/* The checks that lie within the place of one huge page. */
struct check_group {
	struct page_check *first;
	struct page_check *end;
	uint32_t pages; /* that the process has there */
};

static bool take_pages(struct span pages, unsigned state, void *context)
{
	struct check_group *group = context;
	if (state & (PAGES_OF_FILE | PAGES_MAY_BE_ZERO))
		return true;

	group->pages += (pages.end - pages.start) / page_bytes();
	for (struct page_check *check = group->first; check < group->end; check++) {
		if (check->address >= pages.start && check->address < pages.end) {
			check->exists = true;
			check->is_huge = state & PAGES_HUGE;
		}
	}
	return true;
}

static bool fill_in(int pagemap, GArray *checks)
{
	struct pagemap_search search = pagemap_search_begin(pagemap);
	struct page_check *next = (void *)checks->data, *end = next + checks->len;

	while (next < end) {
		uint64_t start = next->address & -huge_page_bytes();
		struct check_group group = { .first = next, .end = next };
		while (group.end < end && group.end->address - start < huge_page_bytes())
			group.end++;

		/* The kernel refuses a range that takes in the last page of the address space. */
		struct span place = { start, start + huge_page_bytes() };
		if (!pagemap_search(&search, place, take_pages, &group)) {
			place.end -= page_bytes();
			group.pages = 0;
			if (!pagemap_search(&search, place, take_pages, &group))
				return false;
		}
		for (; next < group.end; next++)
			next->pages_around = group.pages;
	}
	return true;
}

void page_checks_answer(struct drain_mailbox *drain, const struct image *image,
			const volatile struct hw_target *shared, struct process *process,
			GArray *checks)
{
	AUTO(close) int pagemap = process_open_file(process, "pagemap", O_RDONLY);

	if (!fill_in(pagemap, checks) || shared->image != image->number)
		g_array_set_size(checks, 0);
	struct event event = { EVENT_PAGES_CHECKED, .time_ns = clock_now_ns(), .checks = checks };
	drain_post(drain, (struct drain_message){ DRAIN_EVENT, image->id, .event = event });
}
