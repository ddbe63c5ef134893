#include "walkers/glibc/scattered.h"

#include "walkers/glibc/arenas.h"
#include "walkers/glibc/boundary.h"
#include "walkers/glibc/chunk.h"

struct scattered_search {
	struct glibc_survey *survey;
	GPtrArray *arenas; /* the main ones that are not contiguous */
	struct glibc_boundary_search boundaries;
	struct glibc_heap heap; /* what find_end last found; its arena is NULL if nothing */
};

static bool ends_with_fence(struct memory_view *memory, uint64_t page_end)
{
	const uint64_t *words =
		memory_view_ahead(memory, page_end - CHUNK_LEAST_BYTES, CHUNK_LEAST_BYTES);
	return (words[1] | CHUNK_PREVIOUS_USED) == CHUNK_FENCE && words[3] == CHUNK_FENCE;
}

/* Of several libraries' arenas, a heap without the top chunk is given to the largest. */
static void find_end(struct scattered_search *search, uint64_t start)
{
	struct memory_view *memory = search->survey->memory;
	const struct glibc_arena *largest = search->arenas->pdata[0];
	uint64_t limit = glibc_survey_room_end(search->survey, start);

	search->heap = (struct glibc_heap){ .span.end = limit };
	FOR_EACH_POINTER(const struct glibc_arena, arena, search->arenas) {
		struct span top = glibc_arena_top(memory, arena);

		largest = arena->system_bytes > largest->system_bytes ? arena : largest;
		if (top.start < start || top.start >= limit)
			continue;
		search->heap.arena = arena;
		search->heap.span.end =
			MIN(search->heap.span.end,
			    glibc_round_up(MAX(top.end, top.start + 1), page_bytes()));
		limit = top.start & -page_bytes();
	}
	for (struct span run = { .end = start };
	     (run = glibc_next_run(memory, run.end, limit)).end;) {
		for (uint64_t end = run.start + page_bytes(); end <= run.end; end += page_bytes()) {
			if (ends_with_fence(memory, end)) {
				search->heap =
					(struct glibc_heap){ .span.end = end, .arena = largest };
				return;
			}
		}
	}
}

/* Returns where to go on. */
static uint64_t try_page(struct scattered_search *search, uint64_t page)
{
	const uint64_t *words = memory_view_ahead(search->survey->memory, page, CHUNK_HEADER);

	if (words[CHUNK_PREVIOUS_SIZE] || words[CHUNK_SIZE] < CHUNK_LEAST_BYTES ||
	    (words[CHUNK_SIZE] & CHUNK_LOW_BITS) != CHUNK_PREVIOUS_USED)
		return page + page_bytes();
	if (page >= search->heap.span.end)
		find_end(search, page);

	struct glibc_heap heap = search->heap;
	heap.span.start = heap.first_chunk = page;
	if (!heap.arena || heap.span.end <= page ||
	    !glibc_boundary_starts_heap(&search->boundaries, &heap, page))
		return page + page_bytes();
	g_array_append_val(search->survey->heaps, heap);
	return glibc_round_up(heap.span.end, page_bytes());
}

void glibc_scattered_find(struct glibc_survey *survey)
{
	g_autoptr(GPtrArray) arenas = g_ptr_array_new();

	FOR_EACH_POINTER(struct glibc_arena, arena, survey->arenas) {
		if (arena->is_main && !arena->is_contiguous && arena->system_bytes)
			g_ptr_array_add(arenas, arena);
	}
	if (!arenas->len)
		return;

	g_autoptr(GArray) runs = glibc_survey_untaken_runs(survey);
	struct scattered_search search = { survey, arenas,
					   .boundaries = glibc_boundary_search_of(survey->memory) };
	uint64_t page = 0;
	FOR_EACH(const struct span, run, runs) {
		for (page = MAX(page, glibc_round_up(run->start, page_bytes()));
		     page < run->end && !memory_view_has_failed(survey->memory);)
			page = try_page(&search, page);
	}
	glibc_survey_take(survey);
}
