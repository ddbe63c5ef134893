#include "walkers/mimalloc/mapped_pages.h"

#include <sys/param.h>

#include "base/page.h"
#include "walkers/mimalloc/slice_arenas.h"
#include "walkers/module_data.h"

#define LEAF_SLICES (1ULL << 13)
#define LEAF_BYTES (LEAF_SLICES * 8)
#define MOST_ROOT_BYTES (ADDRESS_LIMIT / SLICE_BYTES / LEAF_SLICES * 8)
#define MOST_ARENAS 256
#define MOST_ROOTS 8
#define MOST_LEAVES 4096
#define MOST_BAD_ENTRIES (1U << 16)
#define MOST_TRIED_POINTERS (1U << 18)
#define THREAD_FLAGS 15ULL /* and ids below this mean that the page is abandoned */
#define REMOTE_LIST_FLAGS 3ULL

/* As release builds have it. */
struct page_record {
	uint64_t thread;
	uint64_t free_list;
	uint16_t used;
	uint16_t capacity;
	uint16_t reserved;
	uint64_t local_list;
	uint64_t remote_list;
	uint64_t slot_bytes;
	union {
		uint64_t first_slot;	   /* to 3.3 */
		uint32_t first_slot_words; /* from 3.4: past the record's own address */
	};
	uint64_t owners[2]; /* which of them is the thread's heap depends on the version */
	uint64_t links[2];
	union {
		struct {
			uint64_t committed_bytes;
			struct memory_id old_memory;
		};
		struct memory_id memory;
	};
};

struct page {
	struct extent extent;
	struct slots slots;
	uint64_t thread;
};

struct slice_leaf {
	struct span entries;
	uint64_t first_address;
};

struct mapped_heap {
	struct mimalloc_heap base;
	GArray *roots; /* struct span: what may be the map's root */
	struct span root;
	GArray *leaves; /* struct slice_leaf, by first address */
	GArray *arenas; /* struct slice_arena, in address order */
	unsigned tried_pointers;
	unsigned bad_entries;
	uint64_t page_count;

	const struct slice_leaf *leaf; /* that is being read */
	uint64_t end;		       /* of the last page */
};

/* A page has no slices to spare. One that claims some would hide the pages after it. */
static bool fill_slices(const struct slots *slots, struct span span)
{
	uint64_t spare_bytes = span.end - slots->start - slots->reserved * slots->slot_bytes;
	return spare_bytes <= SLICE_BYTES + (slots->reserved > 1 ? slots->slot_bytes : 0);
}

/* A page that is in no arena has its record in the slice before its block, or in the same one. */
static bool find_extent(const struct memory_id *memory, uint64_t record, const struct slots *slots,
			struct span *out)
{
	if (memory->kind == MEMORY_OF_ARENA) {
		uint64_t start = memory->arena + memory->slice * SLICE_BYTES;

		*out = (struct span){ start, start + memory->slices * SLICE_BYTES };
		if (memory->arena % SLICE_BYTES || record < memory->arena || record > start)
			return false;
	} else {
		if (memory->kind < MEMORY_OF_SYSTEM || memory->kind > MEMORY_OF_ARENA ||
		    record % SLICE_BYTES ||
		    slots->slot_bytes >= ADDRESS_LIMIT / MAX(slots->reserved, 1))
			return false;
		*out = (struct span){ record,
				      roundup(slots->start + slots->reserved * slots->slot_bytes,
					      SLICE_BYTES) };
	}
	return slots->start - out->start <= SLICE_BYTES && out->end <= ADDRESS_LIMIT &&
	       mimalloc_slots_fit(slots, *out) && fill_slices(slots, *out);
}

static bool read_page(const struct mapped_heap *heap, uint64_t address, struct page *out)
{
	const struct memory_view *memory = heap->base.base.memory;
	struct page_record record;

	/* Small reads are the cheaper where records are a slice apart. */
	if (memory->is_still && address % SLICE_BYTES)
		memory_view_read(memory, address, &record, sizeof(record));
	else
		memory_view_read_fresh(memory, address, &record, sizeof(record));
	bool is_mains = mimalloc_is_main_heap(heap->base.main_heap, record.owners[0]) ||
			mimalloc_is_main_heap(heap->base.main_heap, record.owners[1]);

	*out = (struct page){ .extent.record = address,
			      .slots = { .start = record.first_slot,
					 .slot_bytes = record.slot_bytes,
					 .reserved = record.reserved,
					 .capacity = record.capacity,
					 .used = record.used,
					 .lists = { record.free_list, record.local_list },
					 .remote_list = record.remote_list & ~REMOTE_LIST_FLAGS },
			      .thread = record.thread & ~THREAD_FLAGS };
	/* mi_collect(true) on the main thread frees that thread's empty pages, and no others. */
	out->extent.is_returnable_if_empty = is_mains && out->thread;
	if (find_extent(&record.old_memory, address, &out->slots, &out->extent.span))
		return true;
	out->slots.start = address + record.first_slot_words * 8ULL;
	return find_extent(&record.memory, address, &out->slots, &out->extent.span);
}

static bool read_slots(struct extent_heap *base, const struct extent *extent,
		       bool is_fresh G_GNUC_UNUSED, struct slots *out)
{
	struct page page;
	bool is_read = read_page((struct mapped_heap *)base, extent->record, &page);

	*out = page.slots;
	return is_read && page.extent.span.start == extent->span.start &&
	       page.extent.span.end == extent->span.end;
}

static void add_page(struct mapped_heap *heap, const struct page *page)
{
	mimalloc_add_page(&heap->base, page->extent, &page->slots);
	heap->page_count++;
	if (page->thread)
		g_hash_table_add(heap->base.threads, GSIZE_TO_POINTER(page->thread));
}

/* The root's first leaf lies right after it. */
static bool test_pointer(void *context, uint64_t address G_GNUC_UNUSED, uint64_t word)
{
	struct mapped_heap *heap = context;
	const struct memory_view *memory = heap->base.base.memory;
	struct slice_arena arena;

	if (word % page_bytes() || !memory_view_has(memory, word))
		return false;
	struct span root = { word, memory_view_word(memory, word) };
	uint64_t root_bytes = root.end - root.start;

	if (root_bytes > page_bytes() && root_bytes <= MOST_ROOT_BYTES && powerof2(root_bytes) &&
	    heap->roots->len < MOST_ROOTS)
		g_array_append_val(heap->roots, root);
	else if (slice_arena_read(memory, word, &arena) && !spans_overlap(heap->arenas, arena.span))
		g_array_insert_val(heap->arenas, spans_from(heap->arenas, word), arena);
	return heap->arenas->len >= MOST_ARENAS || ++heap->tried_pointers >= MOST_TRIED_POINTERS;
}

/* Version 3.0.1 leaves some pages in the map when it frees them. */
static bool is_stale(const struct mapped_heap *heap, const struct page *page)
{
	uint64_t start = page->extent.span.start;
	const struct slice_arena *arena = spans_find(heap->arenas, start);

	return arena && !page->slots.used &&
	       slice_arena_is_free(heap->base.base.memory, arena, start);
}

/* True if the entry leads to a page that has the entry's slice. */
static bool add_mapped_page(struct mapped_heap *heap, uint64_t slice, uint64_t entry)
{
	struct page page;

	if (!entry || entry % 8 || !read_page(heap, entry, &page) || is_stale(heap, &page) ||
	    slice < page.extent.span.start || slice >= page.extent.span.end ||
	    !spans_find(heap->base.base.memory->regions,
			page.slots.start + page.slots.slot_bytes - 1))
		return false;
	add_page(heap, &page);
	heap->end = page.extent.span.end;
	return true;
}

static bool test_entry(void *context, uint64_t address, uint64_t entry)
{
	struct mapped_heap *heap = context;
	uint64_t slice =
		heap->leaf->first_address + (address - heap->leaf->entries.start) / 8 * SLICE_BYTES;

	heap->bad_entries += slice >= heap->end && !add_mapped_page(heap, slice, entry);
	return heap->bad_entries >= MOST_BAD_ENTRIES;
}

static bool note_leaf(void *context, uint64_t address, uint64_t start)
{
	struct mapped_heap *heap = context;
	struct slice_leaf leaf = { { start, start + LEAF_BYTES },
				   (address - heap->root.start) / 8 * LEAF_SLICES * SLICE_BYTES };
	const GArray *regions = heap->base.base.memory->regions;

	if (start % page_bytes() || !spans_find(regions, start))
		return false;
	/* No memory is searched twice. Some versions give the first leaf only one page. */
	FOR_EACH(const struct slice_leaf, other, heap->leaves) {
		if (other->first_address && start < other->entries.end &&
		    other->entries.start < leaf.entries.end)
			return false;
	}
	g_array_append_val(heap->leaves, leaf);
	return heap->leaves->len >= MOST_LEAVES;
}

static void read_map(struct mapped_heap *heap, struct span root)
{
	heap->root = root;
	heap->end = 0;
	heap->bad_entries = 0;
	g_array_set_size(heap->leaves, 0);
	module_data_search(heap->base.base.memory, root, note_leaf, heap);
	FOR_EACH(const struct slice_leaf, leaf, heap->leaves) {
		heap->leaf = leaf;
		module_data_search(heap->base.base.memory, leaf->entries, test_entry, heap);
	}
}

/* A running process may have made a page of the slice since the map was read. */
static bool add_new_page(struct mapped_heap *heap, uint64_t slice)
{
	const struct memory_view *memory = heap->base.base.memory;
	uint64_t index = slice / SLICE_BYTES, entry = 0;
	uint64_t leaf = memory_view_word(memory, heap->root.start + index / LEAF_SLICES * 8);

	return !memory->is_still &&
	       memory_view_read_fresh(memory, leaf + index % LEAF_SLICES * 8, &entry,
				      sizeof(entry)) &&
	       add_mapped_page(heap, slice, entry);
}

static void add_rest_of_arenas(struct mapped_heap *heap)
{
	struct extent_heap *base = &heap->base.base;
	g_autoptr(GArray) gaps = ARRAY_OF(struct span);

	extents_sort(base);
	FOR_EACH(const struct slice_arena, arena, heap->arenas) {
		g_autoptr(GArray) more = extents_gaps(base, arena->span);
		g_array_append_vals(gaps, more->data, more->len);
	}
	FOR_EACH(const struct span, gap, gaps) {
		const struct slice_arena *arena = spans_find(heap->arenas, gap->start);

		for (uint64_t at = gap->start, end; at < gap->end; at = end) {
			enum extent_kind kind = slice_arena_kind_at(base->memory, arena, at);

			end = MIN(gap->end, at + SLICE_BYTES);
			if (kind == EXTENT_UNREAD && add_new_page(heap, at))
				end = heap->end;
			else
				extents_add_range(base, kind, at, end);
		}
	}
}

static void add_map(struct mapped_heap *heap)
{
	extents_add_range(&heap->base.base, EXTENT_RECORDS, heap->root.start,
			  heap->root.end + page_bytes());
	FOR_EACH(const struct slice_leaf, leaf, heap->leaves) {
		if (leaf->first_address)
			extents_add_range(&heap->base.base, EXTENT_RECORDS, leaf->entries.start,
					  leaf->entries.end);
	}
}

bool mapped_pages_walk(struct memory_view *memory, const struct main_heap *main_heap,
		       struct heap_sink *sink, uint32_t number)
{
	g_autoptr(GArray) roots = ARRAY_OF(struct span);
	g_autoptr(GArray) leaves = ARRAY_OF(struct slice_leaf);
	g_autoptr(GArray) arenas = ARRAY_OF(struct slice_arena);
	struct mapped_heap heap = { mimalloc_heap_new(memory, main_heap, read_slots), roots,
				    .leaves = leaves, .arenas = arenas };

	module_data_search(memory, main_heap->data, test_pointer, &heap);
	FOR_EACH(const struct span, root, roots) {
		if (!heap.page_count && !spans_find(arenas, root->start))
			read_map(&heap, *root);
	}
	if (heap.page_count) {
		add_rest_of_arenas(&heap);
		add_map(&heap);
	}
	mimalloc_heap_finish(&heap.base, heap.page_count ? sink : NULL, number);
	return heap.page_count;
}
