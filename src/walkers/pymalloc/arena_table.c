#include "walkers/pymalloc/arena_table.h"

#include <sys/param.h>

#include "base/collections.h"
#include "walkers/module_data.h"
#include "walkers/pymalloc/pool.h"

#define POOLS_IN_ARENA 64
#define LIST_WORDS (2 * POOL_CLASSES)
#define LIST_BYTES (LIST_WORDS * sizeof(uint64_t))
#define LIKE_WORDS_BEFORE 8	  /* other variables may happen to look like more of the lists */
#define SEARCHED_BYTES (16 << 20) /* of each region; a large mapping may have merged with one */
#define MOST_LIST_TRIES 256
#define MOST_TABLE_TRIES (1 << 18)
#define FIRST_ENTRIES 16 /* the table doubles from this */
#define MOST_ENTRIES (1 << 20)

struct arena_entry {
	uint64_t address; /* or 0 if the entry is unused; then only `next` means anything */
	uint64_t fresh_pool;
	uint32_t free_pool_count;
	uint32_t pool_count;
	uint64_t first_free_pool;
	uint64_t next;
	uint64_t previous;
};

struct pool_search {
	struct memory_view *memory;
	uint64_t like_until; /* the end of the latest row of words that may be the lists */
	unsigned like_words;
	unsigned list_tries;
	unsigned table_tries;

	uint64_t lists;
	struct span data; /* of the module that has them */
	uint64_t pool;	  /* one that is on a list */
	struct pool_header header;
	uint64_t table;
};

/* Each list is a ring. Its head is only the two links of a header that is not there. */
static uint64_t head_of(uint64_t links)
{
	return links - offsetof(struct pool_header, next);
}

static bool find_listed_pool(struct pool_search *search, uint64_t lists)
{
	for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++) {
		uint64_t links = lists + 2 * sizeof(uint64_t) * size_class;
		struct pool_header *header = &search->header;

		memory_view_read_fresh(search->memory, links, &search->pool, sizeof(search->pool));
		if (search->pool % SMALL_POOL_BYTES == 0 &&
		    memory_view_read_fresh(search->memory, search->pool, header, sizeof(*header)) &&
		    pool_bytes_of(header) && header->size_class == size_class &&
		    header->previous == head_of(links))
			return true;
	}
	return false;
}

static bool test_lists(void *context, uint64_t address, uint64_t word)
{
	struct pool_search *search = context;

	if (word % SMALL_POOL_BYTES && word != head_of(address) &&
	    word != head_of(address - sizeof(word)))
		return false;
	search->like_words = address == search->like_until ? search->like_words + 1 : 1;
	search->like_until = address + sizeof(word);
	search->lists = search->like_until - LIST_BYTES;
	return search->like_words - LIST_WORDS <= LIKE_WORDS_BEFORE &&
	       search->list_tries++ < MOST_LIST_TRIES && find_listed_pool(search, search->lists);
}

static bool parse_entry(const struct arena_entry *entry, uint32_t index, uint32_t pool_bytes,
			struct pool_arena *out)
{
	uint64_t first = roundup(entry->address, pool_bytes);
	uint64_t end = entry->address + (uint64_t)POOLS_IN_ARENA * pool_bytes;

	*out = (struct pool_arena){
		{ entry->address, end }, { first, entry->fresh_pool }, pool_bytes, index
	};
	return entry->address && entry->address < ADDRESS_LIMIT &&
	       entry->address % SMALL_POOL_BYTES == 0 && entry->fresh_pool % pool_bytes == 0 &&
	       entry->fresh_pool >= first && entry->fresh_pool <= end &&
	       entry->pool_count == (end - first) / pool_bytes &&
	       entry->free_pool_count <= entry->pool_count;
}

static bool test_table(void *context, uint64_t address G_GNUC_UNUSED, uint64_t word)
{
	struct pool_search *search = context;
	uint32_t index = search->header.arena_index;
	struct arena_entry entry;
	struct pool_arena arena;

	if (word % sizeof(word) || (word >= search->data.start && word < search->data.end) ||
	    !memory_view_has(search->memory, word) || search->table_tries++ >= MOST_TABLE_TRIES)
		return false;
	search->table = word;
	memory_view_read(search->memory, word + index * sizeof(entry), &entry, sizeof(entry));
	return parse_entry(&entry, index, pool_bytes_of(&search->header), &arena) &&
	       search->pool >= arena.span.start && search->pool < arena.span.end;
}

/* The table's address is mostly soon after the lists. */
static bool find_table(struct pool_search *search)
{
	struct span data = search->data = module_data_around(search->memory, search->lists);
	struct span after = { search->lists, MIN(data.end, search->lists + SEARCHED_BYTES) };

	return module_data_search(search->memory, after, test_table, search) ||
	       module_data_search(search->memory, (struct span){ data.start, search->lists },
				  test_table, search);
}

/* Past the table's end there may be an older copy of it. */
static bool is_mapped_arena(const struct memory_view *memory, const struct pool_arena *arena)
{
	const struct map_entry *region = spans_find(memory->regions, arena->span.start);
	struct pool_header header;

	if (!region || !region->is_writable || region->is_file)
		return false;
	return !memory_view_read_fresh(memory, arena->pools.start, &header, sizeof(header)) ||
	       !pool_bytes_of(&header) || header.arena_index == arena->index;
}

/* Returns how many of these entries make sense. */
static uint32_t read_entries(const struct pool_search *search, uint32_t first, uint32_t end,
			     GArray *arenas)
{
	g_autofree struct arena_entry *entries = g_new(struct arena_entry, end - first);
	uint32_t sound = 0;

	memory_view_read_fresh(search->memory, search->table + first * sizeof(*entries), entries,
			       (end - first) * sizeof(*entries));
	for (uint32_t i = first; i < end; i++) {
		const struct arena_entry *entry = &entries[i - first];
		uint64_t next_offset = entry->next - search->table;
		struct pool_arena arena;

		if (!parse_entry(entry, i, pool_bytes_of(&search->header), &arena)) {
			sound += !entry->address && next_offset % sizeof(*entry) == 0 &&
				 next_offset / sizeof(*entry) < MOST_ENTRIES;
			continue;
		}
		sound++;
		if (is_mapped_arena(search->memory, &arena))
			g_array_append_val(arenas, arena);
	}
	return sound;
}

/* Its length is in a variable that nothing tells from others, so it ends where its shape does. */
static void read_table(const struct pool_search *search, GArray *arenas)
{
	for (uint32_t first = 0, end = FIRST_ENTRIES; end <= MOST_ENTRIES; first = end, end *= 2) {
		if (read_entries(search, first, end, arenas) < (end - first) / 2)
			return;
	}
}

GArray *pool_arenas_find(struct memory_view *memory)
{
	GArray *arenas = ARRAY_OF(struct pool_arena);
	struct pool_search search = { .memory = memory };

	FOR_EACH(const struct map_entry, region, memory->regions) {
		struct span rest = { region->start,
				     MIN(region->end, region->start + SEARCHED_BYTES) };

		if (region->is_writable && memory_view_may_hold_globals(memory, region) &&
		    module_data_search(memory, rest, test_lists, &search) && find_table(&search))
			read_table(&search, arenas);
	}
	g_array_sort(arenas, spans_compare);
	return arenas;
}
