#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/page.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"
#include "proc/files.h"

/* `expected` is each run's first page and the page past it, counted from `start`. */
static void expect_runs(int pagemap, uint64_t start, size_t pages, bool with_file_pages,
			const char *expected)
{
	g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct span));
	g_autoptr(GString) found = g_string_new(NULL);

	cr_assert(pagemap_find_runs(pagemap, (struct span){ start, start + pages * page_bytes() },
				    with_file_pages, runs));
	for (guint i = 0; i < runs->len; i++) {
		struct span run = g_array_index(runs, struct span, i);
		g_string_append_printf(found, "%d-%d ", (int)((run.start - start) / page_bytes()),
				       (int)((run.end - start) / page_bytes()));
	}
	cr_expect_str_eq(found->str, expected);
}

Test(pagemap, runs_are_the_pages_that_were_written)
{
	char *pages = mmap(NULL, 8 * page_bytes(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	AUTO(close) int pagemap = proc_open(getpid(), "pagemap", O_RDONLY);

	madvise(pages, 8 * page_bytes(), MADV_NOHUGEPAGE);
	pages[page_bytes()] = pages[2 * page_bytes()] = pages[7 * page_bytes()] = 1;
	expect_runs(pagemap, (uintptr_t)pages, 8, false, "1-3 7-8 ");
	munmap(pages, 8 * page_bytes());
}

/* A plain file stands for the pagemap of a kernel that has no PAGEMAP_SCAN. */
Test(pagemap, entries_give_runs_that_are_all_present_or_all_swapped)
{
	const uint64_t entries[] = {
		PAGEMAP_PRESENT, PAGEMAP_PRESENT,
		PAGEMAP_SWAPPED, 0,
		PAGEMAP_PRESENT, PAGEMAP_PRESENT | PAGEMAP_FILE,
		PAGEMAP_PRESENT,
	};
	AUTO(close) int pagemap = memfd_create("pagemap", MFD_CLOEXEC);
	uint64_t last[2] = { 1, 1 };

	cr_assert(memory_write(pagemap, 0, entries, sizeof(entries)));
	expect_runs(pagemap, 0, 7, true, "0-2 2-3 4-7 ");
	expect_runs(pagemap, 0, 7, false, "0-2 2-3 4-5 6-7 ");

	cr_expect_not(pagemap_read(pagemap, 6 * page_bytes(), 2, last));
	cr_expect(last[0] == PAGEMAP_PRESENT && last[1] == 0);
}
