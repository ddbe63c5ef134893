#include "walkers/mimalloc/segments.h"

#include <sys/param.h>

#include "base/page.h"
#include "walkers/mimalloc/segment_arenas.h"
#include "walkers/mimalloc/segment_collect.h"
#include "walkers/slot_lists.h"

#define MOST_TRIES 4
#define VOTING_SEGMENTS 8
#define MOST_HEAP_BYTES 3200

struct segment_heap {
	struct mimalloc_heap base;
	const struct segment_layout *layout;
	uint64_t cookie;   /* a segment has this, XOR its address */
	GArray *segments;  /* struct segment */
	GHashTable *heaps; /* the id of each one's thread, by its address */
	uint8_t header[MOST_HEADER_BYTES];
};

static bool read_slots(struct extent_heap *base, const struct extent *extent,
		       bool is_fresh G_GNUC_UNUSED, struct slots *out)
{
	const struct segment_heap *heap = (struct segment_heap *)base;
	uint8_t bytes[MOST_SLICE_RECORD_BYTES];

	if (base->memory->is_still)
		memory_view_read(base->memory, extent->record, bytes, sizeof(bytes));
	else
		memory_view_read_fresh(base->memory, extent->record, bytes, sizeof(bytes));
	struct slice_record record = segment_layout_decode(heap->layout, bytes, extent->span.start);
	*out = record.slots;
	return slice_record_is_page(&record, extent->span.start) &&
	       record.slices * SLICE_BYTES == extent->span.end - extent->span.start;
}

/* A segment is of this copy of mimalloc if it has the random cookie of the main heap. */
static bool has_cookie(const struct mimalloc_heap *heap, uint64_t cookie)
{
	uint64_t words[(HEAP_BYTES_BEFORE_QUEUES + MOST_HEAP_BYTES) / 8];

	memory_view_words(heap->base.memory,
			  heap->main_heap->queues.start - HEAP_BYTES_BEFORE_QUEUES, words,
			  G_N_ELEMENTS(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		if (words[i] == cookie)
			return cookie >= ADDRESS_LIMIT;
	}
	return false;
}

static uint64_t cookie_at(const struct segment_heap *heap, uint64_t segment)
{
	return memory_view_word(heap->base.base.memory, segment + heap->layout->cookie) ^ segment;
}

static uint64_t record_offset(const struct segment_layout *layout, uint64_t slice)
{
	return layout->sizes + sizeof(struct segment_sizes) + slice * layout->slice_record_bytes;
}

static struct slice_record slice_of(const struct segment_heap *heap, uint64_t segment,
				    uint64_t slice)
{
	return segment_layout_decode(heap->layout,
				     heap->header + record_offset(heap->layout, slice),
				     segment + slice * SLICE_BYTES);
}

/* Into heap->header. False unless its sizes agree. The first slice holds the header, and has the
 * record of a page with one slot. */
static bool read_header(struct segment_heap *heap, uint64_t segment, struct segment_sizes *sizes)
{
	memory_view_read_fresh(heap->base.base.memory, segment, heap->header, sizeof(heap->header));
	memcpy(sizes, heap->header + heap->layout->sizes, sizeof(*sizes));
	if (sizes->header_slices != 1 ||
	    slice_of(heap, segment, 0).slots.slot_bytes != SLICE_BYTES ||
	    sizes->slice_records != MIN(sizes->slices, SEGMENT_SLICES))
		return false;
	if (!sizes->is_huge)
		return sizes->slices == SEGMENT_SLICES;
	return sizes->slices == 1 + slice_of(heap, segment, 1).slices &&
	       sizes->slices <= (ADDRESS_LIMIT - segment) / SLICE_BYTES;
}

static bool is_free_slices(const struct segment_heap *heap, uint64_t segment, uint64_t slice,
			   const struct slice_record *record)
{
	uint64_t last = slice + record->slices - 1;

	return record->slices && !record->slots.slot_bytes && !record->slots.capacity &&
	       last < SEGMENT_SLICES &&
	       slice_of(heap, segment, last).back_bytes ==
		       (last - slice) * heap->layout->slice_record_bytes;
}

static bool is_page(const struct segment_sizes *sizes, uint64_t segment, uint64_t slice,
		    const struct slice_record *record)
{
	return slice + record->slices <= sizes->slices &&
	       slice_record_is_page(record, segment + slice * SLICE_BYTES);
}

/* Where release builds have the lists' heads, secure and debug builds have keys. */
static bool has_sound_heads(const struct slots *slots)
{
	const uint64_t heads[] = { slots->lists[0], slots->lists[1], slots->remote_list };

	for (size_t i = 0; i < G_N_ELEMENTS(heads); i++) {
		uint64_t offset = heads[i] - slots->start;
		if (heads[i] &&
		    (offset % slots->slot_bytes || offset / slots->slot_bytes >= slots->capacity))
			return false;
	}
	return true;
}

struct segment_score {
	unsigned pages;	 /* with sound heads */
	unsigned broken; /* slices that make no sense */
};

static struct segment_score score_segment(const struct segment_heap *heap, uint64_t segment,
					  const struct segment_sizes *sizes)
{
	struct segment_score score = { 0 };

	for (uint64_t slice = 1; slice < sizes->slice_records;) {
		struct slice_record record = slice_of(heap, segment, slice);

		if (is_page(sizes, segment, slice, &record)) {
			score.pages += has_sound_heads(&record.slots);
		} else if (!is_free_slices(heap, segment, slice, &record)) {
			score.broken++;
			record.slices = 1;
		}
		slice += record.slices;
	}
	return score;
}

/* uint64_t: the places where a segment may begin. */
static GArray *find_starts(const struct memory_view *memory)
{
	GArray *starts = ARRAY_OF(uint64_t);

	FOR_EACH(const struct span, run, memory->runs) {
		for (uint64_t at = roundup(run->start, SEGMENT_BYTES);
		     at >= run->start && at < MIN(run->end, ADDRESS_LIMIT); at += SEGMENT_BYTES)
			g_array_append_val(starts, at);
	}
	return starts;
}

/* How many pages of the first few segments make sense in the heap's layout. */
static int64_t score_layout(struct segment_heap *heap, const GArray *starts)
{
	int64_t pages = 0;
	unsigned voters = 0;

	FOR_EACH(const uint64_t, start, starts) {
		struct segment_sizes sizes;

		if (voters == VOTING_SEGMENTS)
			break;
		if (!has_cookie(&heap->base, cookie_at(heap, *start)) ||
		    !read_header(heap, *start, &sizes))
			continue;
		heap->cookie = cookie_at(heap, *start);
		unsigned found = score_segment(heap, *start, &sizes).pages;
		pages += found;
		voters += found > 0;
	}
	return pages;
}

static bool choose_layout(struct segment_heap *heap, const GArray *starts)
{
	const struct segment_layout *best = NULL;
	int64_t most_pages = 0;
	uint64_t cookie = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(segment_layouts); i++) {
		heap->layout = &segment_layouts[i];
		int64_t pages = score_layout(heap, starts);
		if (pages > most_pages) {
			best = heap->layout;
			most_pages = pages;
			cookie = heap->cookie;
		}
	}
	heap->layout = best;
	heap->cookie = cookie;
	return best;
}

static void add_page(struct segment_heap *heap, struct segment *segment, uint64_t slice,
		     const struct slice_record *record)
{
	uint64_t start = segment->span.start + slice * SLICE_BYTES;
	bool is_mains = mimalloc_is_main_heap(heap->base.main_heap, record->heap);
	struct extent page = { { start, start + record->slices * SLICE_BYTES },
			       segment->span.start + record_offset(heap->layout, slice),
			       .is_returnable_if_empty = heap->layout->collect_purges &&
							 (is_mains || segment->is_abandoned) };

	segment->is_mains |= is_mains;
	segment->has_empty_page |= !record->slots.used;
	mimalloc_add_page(&heap->base, page, &record->slots);
}

static void add_slices(struct segment_heap *heap, struct segment *segment,
		       const struct segment_sizes *sizes)
{
	uint64_t start = segment->span.start, slice = 1;

	extents_add_range(&heap->base.base, EXTENT_RECORDS, start, start + SLICE_BYTES);
	while (slice < sizes->slice_records) {
		struct slice_record record = slice_of(heap, start, slice);
		uint64_t at = start + slice * SLICE_BYTES;

		if (is_page(sizes, start, slice, &record)) {
			add_page(heap, segment, slice, &record);
			g_hash_table_insert(heap->heaps, GSIZE_TO_POINTER(record.heap),
					    GSIZE_TO_POINTER(sizes->thread));
		} else if (sizes->is_huge) {
			break;
		} else {
			bool is_free = is_free_slices(heap, start, slice, &record);
			record.slices = is_free ? record.slices : 1;
			extents_add_range(&heap->base.base, is_free ? EXTENT_FREE : EXTENT_UNREAD,
					  at, at + record.slices * SLICE_BYTES);
		}
		slice += record.slices;
	}
	extents_add_range(&heap->base.base, EXTENT_UNREAD, start + slice * SLICE_BYTES,
			  segment->span.end);
}

/* Returns the end of what it added. */
static uint64_t add_segment(struct segment_heap *heap, uint64_t start)
{
	const struct memory_view *memory = heap->base.base.memory;
	struct segment_sizes sizes;
	bool is_read = read_header(heap, start, &sizes);

	for (unsigned tries = 1; !memory->is_still && tries < MOST_TRIES &&
				 (!is_read || score_segment(heap, start, &sizes).broken);
	     tries++)
		is_read = read_header(heap, start, &sizes);
	if (!is_read) {
		const struct map_entry *region = spans_find(memory->regions, start);
		extents_add_range(&heap->base.base, EXTENT_UNREAD, start,
				  MIN(start + SEGMENT_BYTES, region ? region->end : start));
		return start + SEGMENT_BYTES;
	}

	struct segment segment = { { start, start + sizes.slices * SLICE_BYTES },
				   .is_abandoned = !sizes.thread };
	memcpy(segment.purge_mask, heap->header + heap->layout->purge_mask,
	       sizeof(segment.purge_mask));
	add_slices(heap, &segment, &sizes);
	g_array_append_val(heap->segments, segment);
	if (sizes.thread)
		g_hash_table_add(heap->base.threads, GSIZE_TO_POINTER(sizes.thread));
	return segment.span.end;
}

static void add_segments(struct segment_heap *heap, const GArray *starts, const GArray *arenas)
{
	const struct memory_view *memory = heap->base.base.memory;
	uint64_t end = 0;

	FOR_EACH(const uint64_t, start, starts) {
		if (*start < end || cookie_at(heap, *start) != heap->cookie)
			continue;
		/* One that went back to its arena keeps its header until it is purged. */
		bool has_pages = memory_view_word(memory, *start + heap->layout->cookie - 8);
		if (has_pages || !segment_arenas_is_free(memory, arenas, *start))
			end = add_segment(heap, *start);
	}
}

/* The first block that another thread frees in a full page goes on a list of the page's heap. */
static void add_delayed_frees(struct segment_heap *heap, GArray *thread_heaps)
{
	const struct memory_view *memory = heap->base.base.memory;
	GHashTableIter iterator;
	void *key, *thread;

	g_hash_table_iter_init(&iterator, heap->heaps);
	while (g_hash_table_iter_next(&iterator, &key, &thread)) {
		uint64_t address = (uintptr_t)key, list = address + heap->layout->heap_delayed_list;

		if (!address || memory_view_word(memory, list + 8) != (uintptr_t)thread)
			continue;
		slot_lists_add_cache(
			&heap->base.base,
			(struct cache_list){ .head_address = list, .length = ONE_FOR_EACH_EXTENT });
		/* A thread's first heap has pages to itself, with the thread's data right after it.
		 * Any other is a block. */
		uint64_t data = memory_view_word(memory, address);
		struct span pages = { address, roundup(data + MOST_HEAP_BYTES / 2, page_bytes()) };
		if (address % page_bytes() == 0 && data - address <= MOST_HEAP_BYTES &&
		    !mimalloc_is_main_heap(heap->base.main_heap, address) &&
		    !spans_overlap(heap->base.base.extents, pages))
			g_array_append_val(thread_heaps, pages);
	}
}

static void add_all(struct segment_heap *heap, const GArray *starts)
{
	g_autoptr(GArray) arenas = segment_arenas_find(&heap->base);
	g_autoptr(GArray) thread_heaps = ARRAY_OF(struct span);

	add_segments(heap, starts, arenas);
	add_delayed_frees(heap, thread_heaps);
	segment_collect_forecast(&heap->base.base, heap->segments, heap->layout);
	segment_arenas_add(&heap->base, arenas);
	FOR_EACH(const struct span, pages, thread_heaps)
		extents_add_range(&heap->base.base, EXTENT_RECORDS, pages->start, pages->end);
}

bool segments_walk(struct memory_view *memory, const struct main_heap *main_heap,
		   struct heap_sink *sink, uint32_t number)
{
	g_autoptr(GArray) starts = find_starts(memory);
	g_autoptr(GArray) segments = ARRAY_OF(struct segment);
	g_autoptr(GHashTable) heaps = g_hash_table_new(NULL, NULL);
	g_autofree struct segment_heap *heap =
		NEW(struct segment_heap, mimalloc_heap_new(memory, main_heap, read_slots),
		    .segments = segments, .heaps = heaps);
	bool is_known = choose_layout(heap, starts);

	if (is_known)
		add_all(heap, starts);
	mimalloc_heap_finish(&heap->base, is_known ? sink : NULL, number);
	return is_known;
}
