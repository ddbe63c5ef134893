#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/page.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"
#include "proc/files.h"

struct listing {
	uint64_t start;
	GString *text;
};

static bool list_pages(struct span pages, unsigned state, void *context)
{
	struct listing *listing = context;

	g_string_append_printf(listing->text, "%d-%d%s%s%s%s ",
			       (int)((pages.start - listing->start) / page_bytes()),
			       (int)((pages.end - listing->start) / page_bytes()),
			       state & PAGES_PRESENT ? "" : "s", state & PAGES_OF_FILE ? "f" : "",
			       state & PAGES_HUGE ? "h" : "", state & PAGES_MAY_BE_ZERO ? "?" : "");
	return true;
}

/* `expected` is each run's first page and the page past it, counted from `start`, and its state. */
static void expect_runs(struct pagemap_search search, uint64_t start, size_t pages,
			const char *expected)
{
	g_autoptr(GString) found = g_string_new(NULL);

	cr_assert(pagemap_search(&search, (struct span){ start, start + pages * page_bytes() },
				 list_pages, &(struct listing){ start, found }));
	cr_expect_str_eq(found->str, expected);
}

Test(pagemap, runs_are_the_pages_that_were_written)
{
	char *pages = mmap(NULL, 8 * page_bytes(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	AUTO(close) int pagemap = proc_open(getpid(), "pagemap", O_RDONLY);

	madvise(pages, 8 * page_bytes(), MADV_NOHUGEPAGE);
	pages[page_bytes()] = pages[2 * page_bytes()] = pages[7 * page_bytes()] = 1;
	expect_runs(pagemap_search_begin(pagemap), (uintptr_t)pages, 8, "1-3 7-8 ");
	munmap(pages, 8 * page_bytes());
}

/* A plain file stands for the pagemap of a kernel that has no PAGEMAP_SCAN. */
Test(pagemap, entries_give_runs_that_are_all_present_or_all_swapped)
{
	const uint64_t entries[] = {
		PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE | 9,
		PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE | 8,
		PAGEMAP_SWAPPED,
		0,
		PAGEMAP_PRESENT | 7,
		PAGEMAP_PRESENT | PAGEMAP_FILE,
		PAGEMAP_PRESENT,
	};
	AUTO(close) int pagemap = memfd_create("pagemap", MFD_CLOEXEC);
	uint64_t last[2] = { 1, 1 };

	cr_assert(memory_write(pagemap, 0, entries, sizeof(entries)));
	expect_runs((struct pagemap_search){ .pagemap = pagemap }, 0, 7,
		    "0-2 2-3s 4-5? 5-6f 6-7? ");
	expect_runs((struct pagemap_search){ .pagemap = pagemap, .zero_frame = 7 }, 0, 7,
		    "0-2 2-3s 5-6f 6-7 ");

	cr_expect_not(pagemap_read(pagemap, 6 * page_bytes(), 2, last));
	cr_expect(last[0] == PAGEMAP_PRESENT && last[1] == 0);
}

Test(pagemap, aligned_frames_in_order_are_a_huge_page)
{
	const size_t pages = page_bytes() / sizeof(uint64_t);
	g_autofree uint64_t *entries = g_new(uint64_t, 3 * pages);
	AUTO(close) int pagemap = memfd_create("pagemap", MFD_CLOEXEC);
	g_autofree char *expected = g_strdup_printf("0-%zu %zu-%zuh %zu-%zu ", pages, pages,
						    2 * pages, 2 * pages, 3 * pages);

	for (size_t i = 0; i < 3 * pages; i++)
		entries[i] = PAGEMAP_PRESENT | (8 * pages + i + (i < pages));
	entries[3 * pages - 1]++;
	cr_assert(memory_write(pagemap, 0, entries, 3 * pages * sizeof(uint64_t)));
	expect_runs((struct pagemap_search){ .pagemap = pagemap, .zero_frame = 7 }, 0, 3 * pages,
		    expected);
}
