#include "walkers/jemalloc/extent_reader.h"

#include "walkers/jemalloc/bases.h"

/* At worst each batch reads all base blocks, so a batch's records are a fixed share of those. */
#define BATCHES_PER_HEAP 8
#define FEWEST_BATCH_BYTES (1 << 20)
#define MOST_BATCH_BYTES (32 << 20)

#define MOST_READ_BYTES (64 << 10)
#define MOST_GAP_BYTES (4 << 10) /* reading through so much costs about one system call */

#define TRIES_WHILE_RUNNING 3
#define LOOK_BACK_PAGES 512

/* From the first to the last of consecutive slots that name one record. */
struct listed_extent {
	struct span span;
	uint64_t record;
	struct jemalloc_use use; /* as the first has it */
};

struct record_place {
	uint64_t address;
	size_t index; /* in the batch */
};

struct extent_reader {
	const struct memory_view *memory;
	const struct jemalloc_tree *tree;
	size_t record_words;
	size_t batch_extents;

	struct jemalloc_slots slots;
	bool has_slot;	/* `slots` is at one that no batch has had */
	uint64_t done;	/* the end of the latest extent */
	uint16_t arena; /* its arena, which is most likely also that of unread pages after it */

	GArray *listed;
	GArray *records;	   /* one for each of `listed` */
	GPtrArray *reread_records; /* of the other extents */
	GArray *extents;
	uint8_t buffer[MOST_READ_BYTES];
};

struct extent_reader *extent_reader_new(const struct memory_view *memory, const GArray *bases,
					const struct jemalloc_tree *tree)
{
	struct extent_reader *reader = g_new0(struct extent_reader, 1);
	size_t record_bytes = jemalloc_record_words(&tree->layout) * sizeof(uint64_t);
	uint64_t share_bytes = 0;

	FOR_EACH(const struct jemalloc_base, base, bases)
		share_bytes += spans_overlap(memory->runs, base->span) / BATCHES_PER_HEAP;
	reader->memory = memory;
	reader->tree = tree;
	reader->record_words = record_bytes / sizeof(uint64_t);
	reader->batch_extents =
		CLAMP(share_bytes, FEWEST_BATCH_BYTES, MOST_BATCH_BYTES) / record_bytes;
	reader->listed = ARRAY_OF(struct listed_extent);
	reader->records = g_array_new(FALSE, FALSE, record_bytes);
	reader->reread_records = g_ptr_array_new_with_free_func(g_free);
	reader->extents = ARRAY_OF(struct jemalloc_extent);
	jemalloc_slots_start(&reader->slots, memory, tree, (struct span){ 0, UINT64_MAX });
	reader->has_slot = jemalloc_slots_next(&reader->slots);
	return reader;
}

void extent_reader_free(struct extent_reader *reader)
{
	g_array_unref(reader->listed);
	g_array_unref(reader->records);
	g_ptr_array_unref(reader->reread_records);
	g_array_unref(reader->extents);
	g_free(reader);
}

static uint64_t page_of(const struct extent_reader *reader)
{
	return jemalloc_page_bytes(&reader->tree->layout);
}

static uint64_t *record_at(const struct extent_reader *reader, size_t index)
{
	return &g_array_index(reader->records, uint64_t, index * reader->record_words);
}

static struct listed_extent listed_of(const struct extent_reader *reader,
				      const struct jemalloc_slots *slots)
{
	return (struct listed_extent){ { slots->page, slots->page + page_of(reader) },
				       slots->record,
				       slots->use };
}

static void list_batch(struct extent_reader *reader)
{
	struct jemalloc_slots *slots = &reader->slots;

	g_array_set_size(reader->listed, 0);
	while (reader->has_slot && reader->listed->len < reader->batch_extents) {
		struct listed_extent listed = listed_of(reader, slots);

		while (reader->has_slot && slots->record == listed.record) {
			listed.span.end = slots->page + page_of(reader);
			reader->has_slot = jemalloc_slots_next(slots);
		}
		g_array_append_val(reader->listed, listed);
	}
}

static void read_records(struct extent_reader *reader)
{
	size_t count = reader->listed->len, record_bytes = reader->record_words * sizeof(uint64_t);
	g_autofree struct record_place *places = g_new(struct record_place, count);

	for (size_t i = 0; i < count; i++)
		places[i] = (struct record_place){
			g_array_index(reader->listed, struct listed_extent, i).record, i
		};
	qsort(places, count, sizeof(*places), compare_leading_u64);
	g_array_set_size(reader->records, count);

	for (size_t first = 0, next; first < count; first = next) {
		uint64_t start = places[first].address, end = start + record_bytes;

		for (next = first + 1; next < count; next++) {
			uint64_t address = places[next].address;
			if (address > end + MOST_GAP_BYTES ||
			    address + record_bytes - start > MOST_READ_BYTES)
				break;
			end = address + record_bytes;
		}
		memory_view_read_fresh(reader->memory, start, reader->buffer, end - start);
		for (size_t i = first; i < next; i++)
			memcpy(record_at(reader, places[i].index),
			       reader->buffer + (places[i].address - start), record_bytes);
	}
}

static bool is_free(const struct jemalloc_extent *extent)
{
	return extent->kind == EXTENT_UNUSED || extent->kind == EXTENT_IN_TRANSIT;
}

static bool agrees(const struct jemalloc_extent *extent, const struct listed_extent *listed)
{
	bool has_same_use = extent->size_class == listed->use.size_class &&
			    (extent->kind == EXTENT_SLAB) == listed->use.is_slab;

	return extent->span.start == listed->span.start && extent->span.end == listed->span.end &&
	       (is_free(extent) || has_same_use);
}

/* The last slot in use from `back_pages` before a page up to that page. With none, it is zeros. */
static struct listed_extent slot_at(const struct extent_reader *reader, uint64_t address,
				    uint64_t back_pages)
{
	uint64_t page = page_of(reader);
	struct span pages = { address - MIN(address, back_pages * page), address + page };
	struct listed_extent last = { 0 };
	struct jemalloc_slots slots;

	jemalloc_slots_start(&slots, reader->memory, reader->tree, pages);
	while (jemalloc_slots_next(&slots))
		last = listed_of(reader, &slots);
	return last;
}

/* The extent that has this page now. */
static bool reread(struct extent_reader *reader, uint64_t address, struct jemalloc_extent *out)
{
	uint64_t record = slot_at(reader, address, LOOK_BACK_PAGES).record;
	g_autofree uint64_t *words = g_new(uint64_t, reader->record_words);

	memory_view_read_fresh(reader->memory, record, words,
			       reader->record_words * sizeof(*words));
	if (!record || !jemalloc_extent_parse(&reader->tree->layout, words, out) ||
	    address < out->span.start || address >= out->span.end)
		return false;

	struct listed_extent listed = slot_at(reader, out->span.start, 0);
	struct listed_extent last = slot_at(reader, out->span.end - page_of(reader), 0);
	listed.span.end = last.span.end;
	if (listed.record != record || last.record != record || !agrees(out, &listed))
		return false;
	g_ptr_array_add(reader->reread_records, MOVE(words));
	return true;
}

static void add_extent(struct extent_reader *reader, const struct jemalloc_extent *extent)
{
	g_array_append_vals(reader->extents, extent, 1);
	reader->done = extent->span.end;
	reader->arena = extent->arena;
}

/* A damaged slot may be that of any page, so this claims none that is plainly not jemalloc's. */
static void add_unread(struct extent_reader *reader, struct span span)
{
	const GArray *regions = reader->memory->regions;

	for (size_t i = spans_from(regions, span.start); i < regions->len; i++) {
		const struct map_entry *region = &g_array_index(regions, struct map_entry, i);
		struct jemalloc_extent extent = {
			{ MAX(span.start, region->start), MIN(span.end, region->end) },
			.arena = reader->arena,
			.kind = EXTENT_UNREAD,
		};

		if (region->start >= span.end)
			break;
		if (!region->is_file && !region->is_main_stack && !region->is_vdso)
			add_extent(reader, &extent);
	}
	reader->done = span.end;
}

/* The next page after `start` that has a record, or else `end`. */
static uint64_t next_listed_page(const struct extent_reader *reader, uint64_t start, uint64_t end)
{
	struct jemalloc_slots slots;

	if (reader->memory->is_still)
		return end;
	jemalloc_slots_start(&slots, reader->memory, reader->tree,
			     (struct span){ start + page_of(reader), end });
	return jemalloc_slots_next(&slots) ? slots.page : end;
}

/* For pages where the tree and a record disagreed. Free pages end at `limit`, since the batch has
 * an older account of what follows, and blocks that have moved meanwhile should count once. */
static void settle(struct extent_reader *reader, struct span span, uint64_t limit)
{
	for (uint64_t at = MAX(span.start, reader->done); at < span.end; at = reader->done) {
		unsigned tries = reader->memory->is_still ? 1 : TRIES_WHILE_RUNNING;
		struct jemalloc_extent extent;

		while (tries && !reread(reader, at, &extent))
			tries--;
		if (!tries) {
			add_unread(reader,
				   (struct span){ at, next_listed_page(reader, at, span.end) });
		} else if (is_free(&extent)) {
			extent.span = (struct span){ MAX(extent.span.start, reader->done),
						     MIN(extent.span.end, limit) };
			add_extent(reader, &extent);
		} else if (extent.span.start < reader->done) {
			add_unread(reader, (struct span){ at, MIN(extent.span.end, limit) });
		} else {
			add_extent(reader, &extent);
		}
	}
}

const GArray *extent_reader_next(struct extent_reader *reader)
{
	if (!reader->has_slot || memory_view_has_failed(reader->memory))
		return NULL;
	list_batch(reader);
	read_records(reader);
	g_array_set_size(reader->extents, 0);
	g_ptr_array_set_size(reader->reread_records, 0);

	uint64_t next_batch = reader->has_slot ? reader->slots.page : UINT64_MAX;
	for (size_t i = 0, count = reader->listed->len; i < count; i++) {
		const struct listed_extent *listed =
			&g_array_index(reader->listed, struct listed_extent, i);
		struct jemalloc_extent extent;

		if (listed->span.start >= reader->done &&
		    jemalloc_extent_parse(&reader->tree->layout, record_at(reader, i), &extent) &&
		    agrees(&extent, listed))
			add_extent(reader, &extent);
		else
			settle(reader, listed->span,
			       i + 1 < count ? listed[1].span.start : next_batch);
	}
	return reader->extents;
}
