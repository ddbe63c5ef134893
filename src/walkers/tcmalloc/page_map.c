#include "walkers/tcmalloc/page_map.h"

#include "walkers/module_data.h"

/* Records are in no order, so the view's cache would read most of them many times over. */
#define COPY_BYTES (16U << 10)
#define MOST_COPIES 2048
#define MOST_TRIES 4

struct map_leaf {
	struct span entries;
	uint64_t first_page;
};

static void read_record(struct tcmalloc_heap *heap, uint64_t address, bool is_fresh,
			struct span_record *out)
{
	const struct memory_view *memory = heap->base.memory;
	uint64_t start = address - address % COPY_BYTES;
	uint8_t *copy = g_hash_table_lookup(heap->record_copies, GSIZE_TO_POINTER(start));

	if (!copy && !is_fresh && g_hash_table_size(heap->record_copies) < MOST_COPIES) {
		copy = g_malloc(COPY_BYTES + sizeof(*out));
		memory_view_read_fresh(memory, start, copy, COPY_BYTES + sizeof(*out));
		g_hash_table_insert(heap->record_copies, GSIZE_TO_POINTER(start), copy);
	}
	if (is_fresh)
		memory_view_read_fresh(memory, address, out, sizeof(*out));
	else if (!copy)
		memory_view_read(memory, address, out, sizeof(*out));
	else
		memcpy(out, copy + (address - start), sizeof(*out));
	if (is_fresh && copy)
		memcpy(copy + (address - start), out, sizeof(*out));
}

static bool describe_slots(const struct tcmalloc_tables *tables, const struct span_record *record,
			   struct slots *out)
{
	unsigned size_class = record->size_class;

	if (record->place != SPAN_IN_USE || !size_class || size_class >= tables->class_count ||
	    record->pages != tables->span_pages[size_class])
		return false;
	uint64_t count = (record->pages << tables->page_bits) / tables->slot_bytes[size_class];
	*out = (struct slots){ .start = record->first_page << tables->page_bits,
			       .slot_bytes = tables->slot_bytes[size_class],
			       .reserved = count,
			       .capacity = count,
			       .used = record->used,
			       .lists = { record->free_list } };
	return record->used <= count;
}

static bool read_slots(struct extent_heap *base, const struct extent *extent, bool is_fresh,
		       struct slots *out)
{
	struct tcmalloc_heap *heap = (struct tcmalloc_heap *)base;
	struct span_record record;

	read_record(heap, extent->record, is_fresh, &record);
	return describe_slots(heap->tables, &record, out) && out->start == extent->span.start &&
	       record.pages << heap->tables->page_bits == extent->span.end - extent->span.start;
}

static uint64_t map_entry_of(const struct tcmalloc_heap *heap, uint64_t page, bool is_fresh)
{
	const struct tcmalloc_tables *tables = heap->tables;
	const struct memory_view *memory = heap->base.memory;
	uint64_t leaf =
		memory_view_word(memory, tables->map_root.start + 8 * (page >> tables->leaf_bits));
	uint64_t address = leaf + 8 * (page % (1ULL << tables->leaf_bits)), entry = 0;

	if (leaf && is_fresh)
		memory_view_read_fresh(memory, address, &entry, sizeof(entry));
	else if (leaf)
		entry = memory_view_word(memory, address);
	return entry;
}

static enum extent_kind kind_of_span(const struct tcmalloc_tables *tables,
				     const struct span_record *record)
{
	struct slots slots;

	if (record->size_class)
		return describe_slots(tables, record, &slots) ? EXTENT_SLOTS : EXTENT_UNREAD;
	if (record->used)
		return EXTENT_UNREAD;
	switch (record->place) {
	case SPAN_IN_USE:
		return EXTENT_BLOCK;
	case SPAN_FREE:
		return EXTENT_RETURNABLE;
	case SPAN_RETURNED:
		return EXTENT_FREE;
	default:
		return EXTENT_UNREAD;
	}
}

/* Only a span's first and last entries are kept right. The others may lead to any record. */
static bool read_span(struct tcmalloc_heap *heap, uint64_t page, uint64_t address, bool is_fresh,
		      struct extent *out)
{
	unsigned bits = heap->tables->page_bits;
	struct span_record record;

	if (!address || address % 8)
		return false;
	read_record(heap, address, is_fresh, &record);
	/* A running process may have joined it to the span before. */
	bool begins_here = record.first_page == page ||
			   (is_fresh && record.place != SPAN_IN_USE && record.first_page < page);
	if (!begins_here || record.pages > (ADDRESS_LIMIT >> bits) - record.first_page)
		return false;

	uint64_t end = record.first_page + record.pages;
	*out = (struct extent){ { page << bits, end << bits },
				address,
				.kind = kind_of_span(heap->tables, &record),
				.used = record.used };
	return end > page &&
	       (record.pages == 1 || map_entry_of(heap, end - 1, is_fresh) == address);
}

static void note_record(struct tcmalloc_heap *heap, uint64_t address)
{
	struct span *last = &g_array_index(heap->metadata, struct span, heap->metadata->len - 1);
	struct span record = { address, address + sizeof(struct span_record) };

	if (last->end == address)
		last->end = record.end;
	else
		g_array_append_val(heap->metadata, record);
}

struct leaf_reading {
	struct tcmalloc_heap *heap;
	const struct map_leaf *leaf;
	uint64_t end;	       /* of what has been accounted for */
	uint64_t unread_entry; /* the one that began what is unread just before `end`; or 0 */
};

static bool read_entry(void *context, uint64_t address, uint64_t entry)
{
	struct leaf_reading *reading = context;
	struct tcmalloc_heap *heap = reading->heap;
	uint64_t page = reading->leaf->first_page + (address - reading->leaf->entries.start) / 8;
	uint64_t start = page << heap->tables->page_bits;
	struct extent extent;

	if (start < reading->end)
		return false;
	bool is_read = read_span(heap, page, entry, false, &extent);
	for (unsigned tries = 1; !is_read && !heap->base.memory->is_still && tries < MOST_TRIES;
	     tries++)
		is_read = read_span(heap, page, map_entry_of(heap, page, true), true, &extent);

	if (is_read) {
		note_record(heap, extent.record);
		reading->unread_entry = 0;
	} else {
		/* A large span has no entries between its first and its last. */
		extent = (struct extent){ { entry == reading->unread_entry ? reading->end : start,
					    (page + 1) << heap->tables->page_bits },
					  .kind = EXTENT_UNREAD };
		if (!reading->unread_entry || extent.span.start != reading->end)
			reading->unread_entry = entry;
	}
	extents_add(&heap->base, extent);
	reading->end = extent.span.end;
	return false;
}

static bool note_leaf(void *context, uint64_t address, uint64_t start)
{
	struct tcmalloc_heap *heap = context;
	const struct tcmalloc_tables *tables = heap->tables;
	struct map_leaf leaf = { { start, start + (8ULL << tables->leaf_bits) },
				 (address - tables->map_root.start) / 8 << tables->leaf_bits };

	if (start % 8 == 0 &&
	    spans_overlap(heap->base.memory->regions, leaf.entries) == 8ULL << tables->leaf_bits)
		g_array_append_val(heap->leaves, leaf);
	return false;
}

static int compare_first_pages(const void *left, const void *right)
{
	const struct map_leaf *a = left, *b = right;
	return COMPARE(a->first_page, b->first_page);
}

/* Leaves that overlap are left out, so that no memory is searched twice. */
static void find_leaves(struct tcmalloc_heap *heap)
{
	guint kept = 0;
	uint64_t end = 0;

	module_data_search(heap->base.memory, heap->tables->map_root, note_leaf, heap);
	g_array_sort(heap->leaves, spans_compare);
	FOR_EACH(const struct map_leaf, leaf, heap->leaves) {
		if (leaf->entries.start < end)
			continue;
		end = leaf->entries.end;
		g_array_append_vals(heap->metadata, &leaf->entries, 1);
		g_array_index(heap->leaves, struct map_leaf, kept++) = *leaf;
	}
	g_array_set_size(heap->leaves, kept);
	g_array_sort(heap->leaves, compare_first_pages);
}

struct tcmalloc_heap *tcmalloc_heap_read(struct memory_view *memory,
					 const struct tcmalloc_tables *tables)
{
	struct tcmalloc_heap *heap = NEW(struct tcmalloc_heap, extent_heap_new(memory, read_slots),
					 tables, ARRAY_OF(struct span), ARRAY_OF(struct map_leaf),
					 g_hash_table_new_full(NULL, NULL, NULL, g_free));
	struct leaf_reading reading = { .heap = heap };

	find_leaves(heap);
	FOR_EACH(const struct map_leaf, leaf, heap->leaves) {
		reading.leaf = leaf;
		module_data_search(memory, leaf->entries, read_entry, &reading);
	}
	return heap;
}

void tcmalloc_heap_free(struct tcmalloc_heap *heap)
{
	extent_heap_clear(&heap->base);
	g_array_unref(heap->metadata);
	g_array_unref(heap->leaves);
	g_hash_table_unref(heap->record_copies);
	g_free(heap);
}
