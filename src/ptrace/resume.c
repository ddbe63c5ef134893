#include "ptrace/resume.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "base/page.h"
#include "machine/signal_frame.h"
#include "memory/pagemap.h"
#include "proc/files.h"

/* How far above a stack pointer the frame of the handler that it is in can be. */
#define SEARCHED_BYTES (256 << 10)
/* A handler on a signal stack leads to another stack, and the frames on that. */
#define MAX_STACKS 4

/* Other pages are left as zeros: one that is missing may be for a held thread to supply, through
 * userfaultfd, and a read would wait for ever. */
static void read_stack(uint32_t tid, int pagemap, uint64_t start, uint8_t *bytes)
{
	size_t page = page_bytes(), pages = SEARCHED_BYTES / page, count = 0;
	uint64_t entries[pages];
	struct iovec here[pages], there[pages];

	pagemap_read(pagemap, start, pages, entries);
	memset(bytes, 0, SEARCHED_BYTES);
	for (size_t i = 0; i < pages; i++) {
		if (!(entries[i] & PAGEMAP_EXISTS))
			continue;
		here[count] = (struct iovec){ bytes + i * page, page };
		there[count++] = (struct iovec){ (void *)(start + i * page), page };
	}
	process_vm_readv((pid_t)tid, here, count, there, count, 0);
}

static void search_stacks(const struct held_thread *thread, int pagemap, uint64_t *words,
			  GArray *points)
{
	uint64_t pointers[MAX_STACKS] = { registers_stack_pointer(&thread->registers) };

	for (size_t stack = 0, stacks = 1; stack < stacks; stack++) {
		uint64_t start = pointers[stack] & -page_bytes();
		read_stack(thread->tid, pagemap, start, (uint8_t *)words);

		for (const uint64_t *saved = words + (pointers[stack] - start) / 8;
		     saved + SIGNAL_FRAME_WORDS <= words + SEARCHED_BYTES / 8; saved++) {
			if (!signal_frame_is_at(saved))
				continue;
			g_array_append_vals(points, &saved[SIGNAL_FRAME_IP], 1);
			if (saved[SIGNAL_FRAME_SP] - start >= SEARCHED_BYTES && stacks < MAX_STACKS)
				pointers[stacks++] = saved[SIGNAL_FRAME_SP];
		}
	}
}

GArray *resume_points(const struct hold *hold)
{
	GArray *points = ARRAY_OF(uint64_t);
	g_autofree uint64_t *words = g_malloc(SEARCHED_BYTES);
	AUTO(close) int pagemap = proc_open(hold_thread(hold, 0)->tid, "pagemap", O_RDONLY);

	FOR_EACH(const struct held_thread, thread, hold_threads(hold)) {
		uint64_t ip = registers_instruction_pointer(&thread->registers);
		g_array_append_val(points, ip);
		search_stacks(thread, pagemap, words, points);
	}
	return points;
}
