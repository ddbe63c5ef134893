#include "walkers/tcmalloc/tables.h"

#include <sys/param.h>

#include "walkers/module_data.h"

#define ADDRESS_BITS 48
#define LARGEST_SLOT_BYTES (256U << 10)
#define FEWEST_PAGE_BITS 12
#define CLASS_CACHE_BYTES (8U << 16)
#define UNUSED_CACHE_ENTRY 0x8080808080808080ULL
#define METADATA_ALIGNMENT 64

/* The central lists take more room than this, so a search that steps by it cannot miss them. */
#define PROBE_STEP_BYTES (64U << 10)
#define LIST_WORDS (sizeof(struct central_list) / 8)
#define SEARCHED_BYTES (16U << 20) /* on each side of the central lists */
#define MOST_COPIES 8
#define MOST_TRIED_SPANS 4

_Static_assert(sizeof(struct span_record) == 48 && sizeof(struct central_list) == 1216,
	       "as in gperftools");

struct table_search {
	const struct memory_view *memory;
	struct tcmalloc_tables *tables;
	uint64_t record; /* of a span that is in use, */
	uint64_t page;	 /* and its first page */
};

static uint64_t ring_address(uint64_t list, size_t ring)
{
	return list + offsetof(struct central_list, rings) + ring * sizeof(struct span_record);
}

/* Class 0 has no spans, so each of its rings links only to itself. */
static bool is_first_list(const struct memory_view *memory, uint64_t address)
{
	struct central_list list;

	memory_view_read(memory, address, &list, sizeof(list));
	for (size_t i = 0; i < G_N_ELEMENTS(list.rings); i++) {
		if (list.rings[i].next != ring_address(address, i) ||
		    list.rings[i].previous != ring_address(address, i))
			return false;
	}
	return address && !list.size_class;
}

/* Each list has its class, which is one more than that of the list before. 0 if there are none. */
static uint64_t central_lists_near(const struct memory_view *memory, uint64_t address)
{
	uint64_t words[2 * LIST_WORDS];

	memory_view_read_fresh(memory, address, words, sizeof(words));
	for (size_t i = 0; i < LIST_WORDS; i++) {
		uint64_t first = address + i * 8 - offsetof(struct central_list, size_class) -
				 words[i] * sizeof(struct central_list);

		if (words[i] < MOST_CLASSES && words[i + LIST_WORDS] == words[i] + 1 &&
		    is_first_list(memory, first))
			return first;
	}
	return 0;
}

/* Three arrays by class follow each other: batches' lengths, sizes, and spans' pages. */
static bool read_classes(const struct memory_view *memory, uint64_t sizes, unsigned limit,
			 struct tcmalloc_tables *tables)
{
	size_t array_bytes = limit * sizeof(uint32_t);
	unsigned last = 1;

	memory_view_read(memory, sizes - array_bytes, tables->batch_lengths, array_bytes);
	memory_view_read(memory, sizes, tables->slot_bytes, array_bytes);
	memory_view_words(memory, roundup(sizes + array_bytes, 8), tables->span_pages, limit);
	while (last + 1 < limit && tables->slot_bytes[last + 1] > tables->slot_bytes[last])
		last++;

	/* The largest slot fills its span, which tells how large a page is. */
	uint64_t pages = tables->span_pages[last];
	if (tables->slot_bytes[last] != LARGEST_SLOT_BYTES || tables->span_pages[0] || !pages ||
	    !powerof2(pages) || pages > LARGEST_SLOT_BYTES >> FEWEST_PAGE_BITS)
		return false;
	tables->page_bits = __builtin_ctzll(LARGEST_SLOT_BYTES / pages);
	tables->class_count = last + 1;
	tables->class_limit = limit;
	tables->leaf_bits = (ADDRESS_BITS - tables->page_bits + 1) / 2;

	for (unsigned i = 1; i <= last; i++) {
		uint32_t slot_bytes = tables->slot_bytes[i];
		if (!slot_bytes || slot_bytes % 8 || tables->span_pages[i] > UINT16_MAX ||
		    !tables->batch_lengths[i])
			return false;
		uint64_t slots = (tables->span_pages[i] << tables->page_bits) / slot_bytes;
		if (!slots || slots > UINT16_MAX)
			return false;
	}
	return true;
}

/* The sizes of classes 1 and 2 share a word. */
static bool test_sizes(void *context, uint64_t address, uint64_t word)
{
	static const uint32_t first_sizes[] = { 8, 16 };
	struct table_search *search = context;
	uint64_t sizes = address - sizeof(uint32_t);

	return memcmp(&word, first_sizes, sizeof(word)) == 0 &&
	       (read_classes(search->memory, sizes, MOST_CLASSES, search->tables) ||
		read_classes(search->memory, sizes, 96, search->tables));
}

/* It has a page's number, but with the page's class in place of the low 16 bits. */
static bool is_cache_entry(const struct table_search *search, uint64_t address)
{
	uint64_t entry = memory_view_word(search->memory, address);

	return entry == UNUSED_CACHE_ENTRY ||
	       (entry && !(entry & 0xff00) &&
		!(entry >> (ADDRESS_BITS - search->tables->page_bits)));
}

/* A leaf that has the span's record under the span's page tells where the root begins. */
static bool test_leaf(void *context, uint64_t address, uint64_t leaf)
{
	struct table_search *search = context;
	struct tcmalloc_tables *tables = search->tables;
	uint64_t root = address - 8 * (search->page >> tables->leaf_bits);
	uint64_t root_bytes = 8ULL << (ADDRESS_BITS - tables->page_bits - tables->leaf_bits);
	uint64_t entry = leaf + 8 * (search->page % (1ULL << tables->leaf_bits));

	tables->class_cache = (struct span){ root - CLASS_CACHE_BYTES, root };
	tables->map_root = (struct span){ root, root + root_bytes };
	return leaf % METADATA_ALIGNMENT == 0 && root <= address && address < root + root_bytes &&
	       root >= tables->data.start + CLASS_CACHE_BYTES &&
	       root + root_bytes <= tables->data.end && is_cache_entry(search, root - 8) &&
	       is_cache_entry(search, tables->class_cache.start) &&
	       memory_view_word(search->memory, entry) == search->record;
}

static bool find_page_map(struct memory_view *memory, struct tcmalloc_tables *tables)
{
	unsigned tried = 0;

	for (unsigned i = 2; i < 2 * tables->class_count && tried < MOST_TRIED_SPANS; i++) {
		uint64_t list = tables->central_lists + i / 2 * sizeof(struct central_list);
		uint64_t ring = ring_address(list, i % 2);
		struct table_search search = { memory, tables,
					       .record = memory_view_word(
						       memory,
						       ring + offsetof(struct span_record, next)) };
		struct span_record record;

		memory_view_read_fresh(memory, search.record, &record, sizeof(record));
		if (record.size_class != i / 2)
			continue;
		tried++;
		search.page = record.first_page;
		if (module_data_search(memory, tables->data, test_leaf, &search))
			return true;
	}
	return false;
}

static bool read_tables(struct memory_view *memory, uint64_t lists, struct tcmalloc_tables *out)
{
	struct span data = module_data_around(memory, lists);

	*out = (struct tcmalloc_tables){ { MAX(data.start, lists - MIN(lists, SEARCHED_BYTES)),
					   MIN(data.end, lists + SEARCHED_BYTES) },
					 .central_lists = lists };
	return module_data_search(memory, out->data, test_sizes,
				  &(struct table_search){ .memory = memory, .tables = out }) &&
	       find_page_map(memory, out);
}

GArray *tcmalloc_tables_find(struct memory_view *memory)
{
	GArray *found = ARRAY_OF(struct tcmalloc_tables);
	uint64_t last = 0;
	unsigned tried = 0;

	FOR_EACH(const struct span, run, memory->runs) {
		const struct map_entry *region = spans_find(memory->regions, run->start);

		if (!region || !region->is_writable ||
		    !memory_view_may_hold_globals(memory, region))
			continue;
		for (uint64_t at = run->start; at < run->end && tried < MOST_COPIES;
		     at += PROBE_STEP_BYTES) {
			uint64_t lists = central_lists_near(memory, at);
			struct tcmalloc_tables tables;

			if (lists <= last)
				continue;
			last = lists;
			tried++;
			if (read_tables(memory, lists, &tables))
				g_array_append_val(found, tables);
		}
	}
	return found;
}
