#include "walkers/glibc/heaps.h"

#include "walkers/glibc/arenas.h"
#include "walkers/glibc/boundary.h"
#include "walkers/glibc/chunk.h"
#include "walkers/glibc/settings.h"

#define HEAP_MOST_BYTES (64ULL << 20)
#define MOST_HEAPS (1U << 20)

/* The start of struct heap_info, which begins each heap of an arena that is not a main one. */
struct heap_header {
	uint64_t arena;
	uint64_t previous;
	uint64_t size_bytes;
	uint64_t accessible_bytes;
};

struct header_search {
	struct glibc_survey *survey;
	GHashTable *arenas; /* by address */
	GHashTable *seen;   /* the heaps' addresses */
};

/* With glibc.malloc.hugetlb=2, a heap is four huge pages, and is aligned to that. */
static uint64_t heap_alignment(void)
{
	return MIN(HEAP_MOST_BYTES, 4 * huge_page_bytes());
}

/* An arena follows the header of its first heap, which grew in 2.35. 0 if none can be there. */
static uint64_t header_bytes_before(uint64_t arena)
{
	uint64_t offset = arena % heap_alignment();
	return offset == 32 || offset == 48 ? offset : 0;
}

static bool read_header(const struct memory_view *memory, uint64_t start,
			struct heap_header *header)
{
	return memory_view_read(memory, start, header, sizeof(*header)) &&
	       header_bytes_before(header->arena) && header->previous % heap_alignment() == 0 &&
	       !header->previous == (header->arena - start < heap_alignment()) &&
	       (header->size_bytes | header->accessible_bytes) % page_bytes() == 0 &&
	       header->size_bytes && header->size_bytes <= header->accessible_bytes &&
	       header->accessible_bytes <= MAX(HEAP_MOST_BYTES, 4 * huge_page_bytes());
}

static const struct glibc_arena *add_arena(struct header_search *search, struct glibc_arena *arena)
{
	g_ptr_array_add(search->survey->arenas, arena);
	g_hash_table_insert(search->arenas, GSIZE_TO_POINTER(arena->span.start), arena);
	return arena;
}

static const struct glibc_arena *arena_at(struct header_search *search, uint64_t address,
					  bool may_assume)
{
	struct glibc_survey *survey = search->survey;
	struct glibc_arena *arena = g_hash_table_lookup(search->arenas, GSIZE_TO_POINTER(address));

	if (arena || !header_bytes_before(address) || survey->arenas->len >= GLIBC_MOST_ARENAS ||
	    glibc_survey_room_end(survey, address) == address)
		return arena;
	arena = glibc_arena_read(survey->memory, address);
	if (!arena && may_assume)
		arena = glibc_arena_assume(address,
					   survey->arenas->len ? survey->arenas->pdata[0] : NULL);
	return arena ? add_arena(search, arena) : NULL;
}

/* For a heap whose header is lost. */
static uint64_t accessible_end(const struct glibc_survey *survey, uint64_t start)
{
	const struct map_entry *region = spans_find(survey->memory->regions, start);
	return region && region->is_accessible ? MIN(region->end, start + HEAP_MOST_BYTES) : start;
}

/* Adds a heap that is known to be the arena's, and those before it. */
static void add_heaps_from(struct header_search *search, uint64_t start,
			   const struct glibc_arena *arena)
{
	struct glibc_survey *survey = search->survey;
	uint64_t header_bytes = header_bytes_before(arena->span.start);

	while (start && survey->heaps->len < MOST_HEAPS &&
	       g_hash_table_add(search->seen, GSIZE_TO_POINTER(start))) {
		struct heap_header header;
		bool is_read = read_header(survey->memory, start, &header) &&
			       header.arena == arena->span.start;
		struct glibc_heap heap = {
			{ start, MIN(is_read ? start + header.accessible_bytes
					     : accessible_end(survey, start),
				     glibc_survey_room_end(survey, start)) },
			start + header_bytes == arena->span.start
				? glibc_round_up(arena->span.end, CHUNK_ALIGNMENT)
				: start + header_bytes,
			arena,
			.size_address =
				is_read ? start + offsetof(struct heap_header, size_bytes) : 0,
		};

		if (heap.span.end > start && heap.first_chunk < heap.span.end)
			g_array_append_val(survey->heaps, heap);
		start = is_read ? header.previous : 0;
	}
}

/* Needs no ring, which may be broken or pass through a page that is swapped out. */
static void search_for_headers(struct header_search *search, bool may_assume)
{
	const struct memory_view *memory = search->survey->memory;

	FOR_EACH(const struct span, run, memory->runs) {
		if (!spans_find(search->survey->anonymous, run->start))
			continue;
		for (uint64_t start = glibc_round_up(run->start, heap_alignment());
		     start < run->end; start += heap_alignment()) {
			struct heap_header header;
			const struct glibc_arena *arena =
				read_header(memory, start, &header)
					? arena_at(search, header.arena, may_assume)
					: NULL;
			if (arena)
				add_heaps_from(search, start, arena);
		}
	}
}

/* Finds the heaps whose headers are lost. */
static void follow_arenas(struct header_search *search)
{
	FOR_EACH_POINTER(const struct glibc_arena, arena, search->survey->arenas) {
		arena_at(search, arena->next,
			 !memory_view_has(search->survey->memory, arena->next));
		if (arena->is_main)
			continue;
		add_heaps_from(search, arena->span.start & -heap_alignment(), arena);
		if (!g_hash_table_contains(search->seen,
					   GSIZE_TO_POINTER(arena->top & -heap_alignment())))
			add_heaps_from(search, arena->top & -HEAP_MOST_BYTES, arena);
	}
}

/* Another arena whose ring leads into a library's data; or NULL. */
static const struct glibc_arena *last_of_ring(const struct glibc_survey *survey)
{
	FOR_EACH_POINTER(const struct glibc_arena, arena, survey->arenas) {
		const struct map_entry *region = spans_find(survey->memory->regions, arena->next);

		if (region && region->is_file && region->is_writable && !region->is_shared)
			return arena;
	}
	return NULL;
}

/* A fork or madvise may have split the break's memory into several regions. */
static uint64_t break_end(const struct memory_view *memory, const struct map_entry *region)
{
	const struct map_entry *last =
		&g_array_index(memory->regions, struct map_entry, memory->regions->len - 1);

	while (region < last && region[1].is_break && region[1].start == region->end)
		region++;
	return region->end;
}

/* A core may not say which region is the break, and then the first chunk must be at its start. */
static bool is_break_heap(struct glibc_boundary_search *search, const struct glibc_survey *survey,
			  const struct map_entry *region)
{
	if (!region->is_break && !survey->memory->is_core)
		return false;

	const struct glibc_arena arena = { .threads = THREADS_UNKNOWN, .is_main = true };
	struct glibc_heap heap = {
		{ region->start, MIN(break_end(survey->memory, region),
				     glibc_survey_room_end(survey, region->start)) },
		region->start,
		&arena,
		.is_break = true,
	};

	if (heap.span.end - heap.span.start < page_bytes())
		return false;
	return region->is_break ? glibc_boundary_finds_chunks(search, &heap)
				: glibc_boundary_starts_heap(search, &heap, region->start);
}

/* A main arena may be swapped out, overwritten or cut off a core. Its heap is then taken to be the
 * break, if another arena shows that this is glibc, or if the break has chunks. */
static void assume_main_arena(struct glibc_survey *survey)
{
	const struct glibc_arena *last = last_of_ring(survey);
	struct glibc_boundary_search search = glibc_boundary_search_of(survey->memory);

	FOR_EACH(const struct map_entry, region, survey->memory->regions) {
		if (!(last && region->is_break) && !is_break_heap(&search, survey, region))
			continue;
		struct glibc_arena *arena = glibc_arena_assume(last ? last->next : 0, last);

		arena->is_main = arena->is_contiguous = true;
		arena->system_bytes = region->end - region->start;
		arena->settings = glibc_settings_find(survey, arena);
		arena->settings.first_break = arena->settings.first_break ?: region->start;
		g_ptr_array_add(survey->arenas, arena);
		return;
	}
}

static void add_break_heap(struct glibc_survey *survey, const struct glibc_arena *arena)
{
	struct span top = glibc_arena_top(survey->memory, arena);
	uint64_t start = arena->settings.first_break;

	if (!start && arena->is_contiguous && top.end > top.start)
		start = top.end - arena->system_bytes;

	const struct map_entry *region = spans_find(survey->memory->regions, start);
	uint64_t room_end = glibc_survey_room_end(survey, start);
	if (!arena->system_bytes || !region || !(arena->is_contiguous || region->is_break))
		return;
	if (arena->is_contiguous && top.start >= start && top.start < room_end)
		region = spans_find(survey->memory->regions,
				    MIN(MAX(top.end - 1, top.start), room_end - 1));

	struct glibc_heap heap = { { start, MIN(break_end(survey->memory, region), room_end) },
				   glibc_round_up(start, CHUNK_ALIGNMENT),
				   arena,
				   .is_break = true };
	if (heap.span.end > start && heap.first_chunk < heap.span.end)
		g_array_append_val(survey->heaps, heap);
}

/* The main arenas first. mmap goes downwards, so the rest are about in the order of their making,
 * and a later look gives the same numbers. */
static int compare_arenas(const void *left, const void *right)
{
	const struct glibc_arena *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->is_main, a->is_main)		       ?:
	       COMPARE(b->is_contiguous, a->is_contiguous) ?:
							     COMPARE(b->span.start, a->span.start);
}

/* A lost header may have given a heap the memory of the next. */
static void cut_overlaps(GArray *heaps)
{
	g_array_sort(heaps, spans_compare);
	for (guint i = 1; i < heaps->len; i++) {
		struct glibc_heap *heap = &g_array_index(heaps, struct glibc_heap, i - 1);
		heap->span.end = MIN(heap->span.end, heap[1].span.start);
	}
}

void glibc_heaps_find(struct glibc_survey *survey)
{
	g_autoptr(GHashTable) arenas = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct header_search search = { survey, arenas, seen };
	uint32_t number = 0;

	search_for_headers(&search, false);
	guint other_count = survey->arenas->len;
	glibc_arenas_find_main(survey);
	if (survey->arenas->len == other_count)
		assume_main_arena(survey);
	search_for_headers(&search, true);
	follow_arenas(&search);

	g_ptr_array_sort(survey->arenas, compare_arenas);
	FOR_EACH_POINTER(struct glibc_arena, arena, survey->arenas) {
		arena->number = number++;
		if (arena->is_main)
			add_break_heap(survey, arena);
	}
	cut_overlaps(survey->heaps);
	glibc_survey_take(survey);
}
