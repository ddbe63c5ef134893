#include <sys/syscall.h>

#include "leaks/thread_areas.h"

#define RED_ZONE_BYTES 128
#define LEAST_STACK_BYTES 2048
#define MOST_SEARCHED_BYTES (8 << 20)

/* The thread pointer points to the C library's record of the thread, which starts with its own
 * address. Thread-local variables lie just below. */
#define RECORD_WORDS 288
#define RECORD_ALIGNMENT 64
#define GLIBC_SELF_WORD 2
#define GLIBC_TID_WORD 90
#define LIKELY_TLS_BYTES (64 << 10)

/* The record of a thread whose stack the C library mapped says where that mapping begins. */
static bool owns_stack(const struct memory_view *memory, const struct region *region,
		       uint64_t record)
{
	const struct region *guard = spans_find(memory->regions, region->span.start - 1);
	uint64_t words[RECORD_WORDS];

	if (!guard || !guard->is_guard || record < region->span.start || record >= region->span.end)
		return false;
	memory_read(memory, record, words, RECORD_WORDS);
	for (size_t i = 0; i < RECORD_WORDS; i++) {
		if (words[i] >= guard->span.start && words[i] < guard->span.end &&
		    words[i] % PAGE_BYTES == 0)
			return true;
	}
	return false;
}

/* A signal handler or a coroutine may be running on an array in some frame of the thread's stack.
 * The frames below that are then in use. A stack_t in the frames above gives it away. */
static bool runs_on_inner_stack(const struct memory_view *memory, uint64_t start, uint64_t pointer,
				uint64_t end)
{
	size_t count = MIN(end - pointer, MOST_SEARCHED_BYTES) / 8;
	g_autofree uint64_t *words = g_new(uint64_t, count);

	memory_read(memory, pointer & -8ULL, words, count);
	for (size_t i = 0; i + 2 < count; i++) {
		uint64_t base = words[i], bytes = words[i + 2];
		if (base > start && base < pointer && bytes >= LEAST_STACK_BYTES &&
		    bytes > pointer - base && bytes < end - base)
			return true;
	}
	return false;
}

static void add_area(GArray *areas, uint64_t start, uint64_t end, uint32_t tid)
{
	if (start < end)
		g_array_append_val(areas, ((struct thread_area){ { start, end }, tid }));
}

static bool called_exit(const struct held_thread *thread)
{
	return thread->registers.orig_rax == SYS_exit_group ||
	       thread->registers.orig_rax == SYS_exit;
}

static void add_thread(GArray *areas, const struct memory_view *memory,
		       const struct held_thread *thread)
{
	uint64_t live = thread->registers.rsp - (called_exit(thread) ? 0 : RED_ZONE_BYTES);
	uint64_t record = thread->registers.fs_base;
	uint64_t record_end = record + RECORD_WORDS * sizeof(uint64_t);
	const struct region *stack = spans_find(memory->regions, thread->registers.rsp);
	const struct region *storage = spans_find(memory->regions, record);
	bool is_mapped_for_it = stack && live < record && owns_stack(memory, stack, record);

	if ((is_mapped_for_it || (stack && stack->is_main_stack)) &&
	    runs_on_inner_stack(memory, stack->span.start, thread->registers.rsp,
				is_mapped_for_it ? record : stack->span.end))
		live = stack->span.start;
	if (is_mapped_for_it) {
		add_area(areas, stack->span.start, live, 0);
		add_area(areas, live, record_end, thread->tid);
		return;
	}
	if (stack && stack->is_main_stack) {
		add_area(areas, stack->span.start, live, 0);
		add_area(areas, live, stack->span.end, thread->tid);
	}
	if (storage && !storage->is_file)
		add_area(areas,
			 MAX(storage->span.start + LIKELY_TLS_BYTES, record) - LIKELY_TLS_BYTES,
			 record_end, thread->tid);
}

/* glibc keeps the stacks of threads that have ended. Only the record at the top is still in use. */
static void add_if_abandoned(GArray *areas, const struct memory_view *memory,
			     const struct region *region)
{
	uint64_t top[PAGE_BYTES / 8];
	uint64_t base = region->span.end - PAGE_BYTES;

	memory_read(memory, base, top, G_N_ELEMENTS(top));
	for (size_t i = 0; i + RECORD_WORDS <= G_N_ELEMENTS(top); i += RECORD_ALIGNMENT / 8) {
		uint64_t record = base + i * 8;
		if (top[i] == record && top[i + GLIBC_SELF_WORD] == record &&
		    (int32_t)top[i + GLIBC_TID_WORD] <= 0 && owns_stack(memory, region, record))
			add_area(areas, region->span.start, record, 0);
	}
}

/* Where two claim the same memory, as stacks with no guard between them do, neither is dead. */
static void settle_overlaps(GArray *areas)
{
	guint kept = 0;

	g_array_sort(areas, spans_compare);
	for (guint i = 0; i < areas->len; i++) {
		struct thread_area area = g_array_index(areas, struct thread_area, i);
		struct thread_area *last =
			kept ? &g_array_index(areas, struct thread_area, kept - 1) : NULL;
		if (!last || last->span.end <= area.span.start) {
			g_array_index(areas, struct thread_area, kept++) = area;
		} else if (last->tid) {
			last->span.end =
				area.tid ? MAX(last->span.end, area.span.end) : last->span.end;
		} else if (area.tid) {
			*last = area;
		}
	}
	g_array_set_size(areas, kept);
}

GArray *thread_areas_find(const struct memory_view *memory, const GArray *threads)
{
	GArray *areas = g_array_new(FALSE, FALSE, sizeof(struct thread_area));
	g_autoptr(GHashTable) in_use = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < threads->len; i++) {
		const struct held_thread *thread = &g_array_index(threads, struct held_thread, i);
		add_thread(areas, memory, thread);
		g_hash_table_add(in_use,
				 (void *)spans_find(memory->regions, thread->registers.rsp));
		g_hash_table_add(in_use,
				 (void *)spans_find(memory->regions, thread->registers.fs_base));
	}
	for (guint i = 1; i < memory->regions->len; i++) {
		const struct region *region = &g_array_index(memory->regions, struct region, i);
		if (region[-1].is_guard && !region->is_file &&
		    !g_hash_table_contains(in_use, region))
			add_if_abandoned(areas, memory, region);
	}
	settle_overlaps(areas);
	return areas;
}

void thread_read_registers(const struct held_thread *thread, GArray *words)
{
	const struct user_regs_struct *r = &thread->registers;

	/* Of a thread that called exit, only what its callers had put by can matter. */
	if (called_exit(thread)) {
		uint64_t kept[] = { r->rbx, r->rbp, r->r12,	r->r13,	   r->r14,
				    r->r15, r->rsp, r->fs_base, r->gs_base };
		g_array_append_vals(words, kept, G_N_ELEMENTS(kept));
		return;
	}
	g_array_append_vals(words, r, sizeof(*r) / sizeof(uint64_t));

	size_t bytes;
	const void *vectors = g_bytes_get_data(thread->vector_registers, &bytes);
	g_array_append_vals(words, vectors, bytes / 8);
}
