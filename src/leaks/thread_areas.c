#include "leaks/thread_areas.h"

#include "base/page.h"
#include "leaks/running_threads.h"
#include "leaks/tcb.h"

#define MOST_SEARCHED_BYTES (8 << 20)
#define GLIBC_RELEASED 0x30 /* in a TCB's state: it has ended, and was joined or detached */
#define GLIBC_LISTS 3	    /* of threads: with a stack of its own, of the program's, and spare */
#define MOST_TCBS (1 << 18)
#define LIKELY_TLS_BYTES (64 << 10)

/* A signal handler or a coroutine may be running on an array in some frame of the thread's stack.
 * The frames below that are then in use. A stack_t in the frames above gives it away. */
static bool runs_on_inner_stack(const struct memory_view *memory, uint64_t start, uint64_t pointer,
				uint64_t end)
{
	size_t count = MIN(end - pointer, MOST_SEARCHED_BYTES) / 8;
	g_autofree uint64_t *words = g_new(uint64_t, count);

	memory_view_words(memory, pointer & -8ULL, words, count);
	for (size_t i = 0; i + 2 < count; i++) {
		uint64_t base = words[i], bytes = words[i + 2];
		if (base > start && base < pointer && bytes >= LEAST_STACK_BYTES &&
		    bytes > pointer - base && bytes < end - base)
			return true;
	}
	return false;
}

static void add_area(GArray *areas, struct thread_area area)
{
	if (area.span.start < area.span.end)
		g_array_append_val(areas, area);
}

static void add_stack(GArray *areas, const struct memory_view *memory,
		      const struct thread_place *place, struct span stack)
{
	uint64_t pointer = place->stack_pointer, live = stack.start;
	bool has_exited = place->thread && registers_are_in_exit(&place->thread->registers);

	if (!spans_locate(&pointer, &stack) &&
	    !runs_on_inner_stack(memory, stack.start, pointer, stack.end))
		live = pointer - MIN(pointer - stack.start, has_exited ? 0 : RED_ZONE_BYTES);
	add_area(areas, (struct thread_area){ { stack.start, live },
					      place->thread,
					      place->tid,
					      .is_stack = true,
					      .is_dead = true });
	add_area(areas, (struct thread_area){ { live, stack.end },
					      place->thread,
					      place->tid,
					      .is_stack = true,
					      .may_be_dead = !pointer });
}

/* True if the stack that it added also holds the thread's thread-local storage. */
static bool add_thread(GArray *areas, const struct memory_view *memory,
		       const struct thread_place *place)
{
	uint64_t words[TCB_WORDS];
	const struct map_entry *stack = spans_find(memory->regions, place->stack_pointer);

	if (stack && stack->is_main_stack) {
		add_stack(areas, memory, place, (struct span){ stack->start, stack->end });
		return false;
	}
	memory_view_words(memory, place->tcb, words, TCB_WORDS);
	struct span own = tcb_own_stack(words, place->tcb).span;
	if (!own.end || place->is_main ||
	    (place->stack_pointer >= place->tcb && place->stack_pointer < own.end))
		return false;
	add_stack(areas, memory, place, own);
	return true;
}

/* For when no stack pointer was seen in it. */
static void add_main_stack(GArray *areas, const struct memory_view *memory, const GArray *places)
{
	struct thread_place main = { 0 };
	struct span stack = { 0 };

	FOR_EACH(const struct map_entry, region, memory->regions)
		stack = region->is_main_stack ? (struct span){ region->start, region->end } : stack;
	FOR_EACH(const struct thread_place, place, places) {
		if (!spans_locate(&place->stack_pointer, &stack))
			return;
		main = place->is_main ? *place : main;
	}
	add_stack(areas, memory, &main, stack);
}

/* For thread-local storage that is not in a stack. Its size is a guess, so it is cut short by any
 * stack that the kernel has merged with its mapping. */
static void add_storage(GArray *areas, const struct memory_view *memory,
			const struct thread_place *place)
{
	uint64_t tcb = place->tcb;
	const struct map_entry *region = spans_find(memory->regions, tcb);
	if (!region || region->is_file)
		return;

	struct span tls = tls_span(tcb, LIKELY_TLS_BYTES);
	struct span span = { CLAMP(tls.start, region->start, tcb),
			     MAX(tls.end, tcb + TCB_WORDS * sizeof(uint64_t)) };
	FOR_EACH(const struct thread_area, area, areas)
		span.start = area->span.end < tcb ? MAX(span.start, area->span.end) : span.start;
	add_area(areas, (struct thread_area){ span, place->thread, .tid = place->tid });
}

/* glibc's TCBs of threads, running or not. */
struct tcb_search {
	const struct memory_view *memory;
	GHashTable *seen;
	GArray *found; /* uint64_t; those of the threads that live come first */
};

static bool add_tcb(struct tcb_search *search, uint64_t tcb)
{
	uint64_t words[GLIBC_SELF_WORD + 1];

	if (tcb % TCB_ALIGNMENT || search->found->len == MOST_TCBS)
		return false;
	memory_view_words(search->memory, tcb, words, G_N_ELEMENTS(words));
	if (!tcb || !tcb_is_at(tcb, words))
		return false;
	if (g_hash_table_add(search->seen, GSIZE_TO_POINTER(tcb)))
		g_array_append_val(search->found, tcb);
	return true;
}

/* The other TCBs are on lists, whose heads lie side by side. */
static void follow_link(struct tcb_search *search, uint64_t link)
{
	const uint64_t link_offset = GLIBC_LIST_WORD * sizeof(uint64_t);
	uint64_t heads[2 * (2 * GLIBC_LISTS - 1)];

	if (link % 8 || add_tcb(search, link - link_offset))
		return;
	memory_view_words(search->memory, link - 2 * sizeof(uint64_t) * (GLIBC_LISTS - 1), heads,
			  G_N_ELEMENTS(heads));
	for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
		add_tcb(search, heads[i] - link_offset);
}

/* A stack with no guard may be the program's own memory, which it can put to another use once
 * glibc has taken the TCB off its lists. */
static bool is_glibcs(const struct memory_view *memory, uint64_t tcb, const uint64_t *words,
		      uint64_t guard_bytes)
{
	uint64_t link = tcb + GLIBC_LIST_WORD * sizeof(uint64_t);
	uint64_t next = words[GLIBC_LIST_WORD], previous = words[GLIBC_LIST_WORD + 1];

	if (guard_bytes)
		return guard_bytes % page_bytes() == 0;
	return (next | previous) % 8 == 0 && memory_view_word(memory, previous) == link &&
	       memory_view_word(memory, next + sizeof(uint64_t)) == link;
}

/* glibc keeps the stacks of threads that have ended. Only the TCB at the top is still in use. */
static void add_abandoned(GArray *areas, const struct memory_view *memory, const GArray *places)
{
	g_autoptr(GArray) candidates = tcb_candidates(memory);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) found = ARRAY_OF(uint64_t);
	struct tcb_search search = { memory, seen, found };

	FOR_EACH(const struct thread_place, place, places)
		add_tcb(&search, place->tcb);
	const guint live = found->len;
	FOR_EACH(const uint64_t, candidate, candidates)
		add_tcb(&search, *candidate);

	for (guint i = 0; i < found->len; i++) {
		uint64_t tcb = g_array_index(found, uint64_t, i), words[TCB_WORDS];
		memory_view_words(memory, tcb, words, TCB_WORDS);
		follow_link(&search, words[GLIBC_LIST_WORD]);

		struct own_stack own = tcb_own_stack(words, tcb);
		if (i < live || (int32_t)words[GLIBC_TID_WORD] > 0 || !own.span.end ||
		    !is_glibcs(memory, tcb, words, own.guard_bytes))
			continue;
		add_area(areas, (struct thread_area){ { own.span.start, tcb },
						      .is_stack = true,
						      .is_dead = true });

		/* A released TCB keeps its table of storage, but not its argument or result. */
		struct span rest = { tcb + GLIBC_SELF_WORD * sizeof(uint64_t), own.span.end };
		bool is_released = (words[GLIBC_STATE_WORD] & GLIBC_RELEASED) == GLIBC_RELEASED;
		add_area(areas, (struct thread_area){ { tcb, rest.start }, .is_stack = true });
		add_area(areas,
			 (struct thread_area){ rest, .is_stack = true, .is_dead = is_released });
	}
}

/* Where a dead area overlaps a live one, only the live one is kept. */
static void settle_overlaps(GArray *areas)
{
	struct thread_area *all = (void *)areas->data;
	guint kept = 0;

	g_array_sort(areas, spans_compare);
	for (guint i = 0; i < areas->len; i++) {
		struct thread_area area = all[i], *last = kept ? &all[kept - 1] : NULL;
		if (!last || last->span.end <= area.span.start) {
			all[kept++] = area;
		} else if (!last->is_dead) {
			last->span.end =
				area.is_dead ? last->span.end : MAX(last->span.end, area.span.end);
		} else if (!area.is_dead) {
			*last = area;
		}
	}
	g_array_set_size(areas, kept);
}

static GArray *places_of(const GArray *threads)
{
	GArray *places = ARRAY_OF(struct thread_place);

	FOR_EACH(const struct held_thread, thread, threads) {
		struct thread_place place = { thread->tid, false,
					      registers_stack_pointer(&thread->registers),
					      tcb_address(&thread->registers), thread };
		g_array_append_val(places, place);
	}
	return places;
}

GArray *thread_areas_find(const struct memory_view *memory, const GArray *threads)
{
	GArray *areas = ARRAY_OF(struct thread_area);
	g_autoptr(GArray) places = threads ? places_of(threads) : running_threads_find(memory);
	g_autoptr(GPtrArray) storage_apart = g_ptr_array_new();

	FOR_EACH(struct thread_place, place, places) {
		if (!add_thread(areas, memory, place))
			g_ptr_array_add(storage_apart, place);
	}
	add_main_stack(areas, memory, places);
	add_abandoned(areas, memory, places);
	FOR_EACH_POINTER(const struct thread_place, place, storage_apart)
		add_storage(areas, memory, place);
	settle_overlaps(areas);
	return areas;
}

void thread_copy_stack(const struct memory_view *memory, GArray *areas,
		       const struct held_thread *thread, size_t most_bytes,
		       struct thread_stack *copy)
{
	copy->regs = registers_for_unwinding(&thread->registers);
	const struct thread_area *area = spans_find(areas, copy->regs.sp);
	uint64_t start = copy->regs.sp & -8ULL, end = area ? area->span.end & -8ULL : start;
	uint64_t tcb = tcb_address(&thread->registers), words[GLIBC_UNWIND_WORD + 1];

	copy->tid = thread->tid;
	copy->called_exit = registers_are_in_exit(&thread->registers);
	copy->is_cut = end - start > most_bytes;
	copy->span = (struct span){ start, MIN(end, start + most_bytes) };
	copy->words = g_new(uint64_t, (copy->span.end - start) / 8 + 1);
	memory_view_words(memory, start, copy->words, (copy->span.end - start) / 8);

	memory_view_words(memory, tcb, words, G_N_ELEMENTS(words));
	if (words[GLIBC_SELF_WORD] == tcb && words[GLIBC_UNWIND_WORD] - start < end - start)
		copy->outer_frame = words[GLIBC_UNWIND_WORD];
}
