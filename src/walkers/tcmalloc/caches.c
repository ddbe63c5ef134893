#include "walkers/tcmalloc/caches.h"

#include "walkers/module_data.h"
#include "walkers/slot_lists.h"

#define CACHE_ALIGNMENT 64
#define MOST_CACHES (1U << 16)

/* A thread's cache begins with one of these for each class. */
struct thread_list {
	uint64_t head;
	uint32_t length;
	uint32_t tuning[3];
	uint32_t slot_bytes;
};

/* How far past the lists a cache has its links to the next and the previous one: from 2.16, and
 * before. */
static const unsigned link_offsets[] = { 32, 48 };
#define OLD_THREAD_OFFSET 32 /* the thread's id, in those before */

struct thread_cache_search {
	struct tcmalloc_heap *heap;
	GHashTable *seen;
	GArray *caches; /* uint64_t */
};

static uint64_t lists_end(const struct tcmalloc_tables *tables, uint64_t cache)
{
	return cache + tables->class_limit * sizeof(struct thread_list);
}

static bool is_cache(const struct tcmalloc_heap *heap, uint64_t address)
{
	const struct tcmalloc_tables *tables = heap->tables;
	struct thread_list lists[MOST_CLASSES];
	unsigned matches = 0;

	if (address % CACHE_ALIGNMENT || !memory_view_has(heap->base.memory, address) ||
	    spans_find(heap->base.extents, address))
		return false;
	memory_view_read(heap->base.memory, address, lists, tables->class_count * sizeof(*lists));
	for (unsigned i = 1; i < tables->class_count; i++)
		matches += lists[i].slot_bytes == tables->slot_bytes[i];
	return matches > tables->class_count / 2;
}

static void consider(struct thread_cache_search *search, uint64_t address)
{
	if (search->caches->len < MOST_CACHES &&
	    !g_hash_table_contains(search->seen, GSIZE_TO_POINTER(address)) &&
	    is_cache(search->heap, address)) {
		g_hash_table_add(search->seen, GSIZE_TO_POINTER(address));
		g_array_append_val(search->caches, address);
	}
}

static bool consider_variable(void *search, uint64_t address G_GNUC_UNUSED, uint64_t word)
{
	if (word % CACHE_ALIGNMENT == 0)
		consider(search, word);
	return false;
}

/* The caches of threads that have exited are found too, but their neighbours do not link back.
 * Before 2.16 the main thread may have two in a row, one of them from start-up. */
static int64_t count_threads(const struct thread_cache_search *search)
{
	const struct memory_view *memory = search->heap->base.memory;
	uint64_t lists_bytes = lists_end(search->heap->tables, 0);
	uint64_t thread = lists_bytes + OLD_THREAD_OFFSET;
	int64_t count = 1;

	FOR_EACH(const uint64_t, cache, search->caches) {
		for (size_t i = 0; i < G_N_ELEMENTS(link_offsets); i++) {
			uint64_t links = lists_bytes + link_offsets[i];
			uint64_t next = memory_view_word(memory, *cache + links);

			count += g_hash_table_contains(search->seen, GSIZE_TO_POINTER(next)) &&
				 memory_view_word(memory, next + links + 8) == *cache &&
				 memory_view_word(memory, next + thread) !=
					 memory_view_word(memory, *cache + thread);
		}
	}
	return count;
}

static void add_thread_lists(struct tcmalloc_heap *heap, uint64_t cache)
{
	for (unsigned i = 1; i < heap->tables->class_count; i++) {
		uint64_t list = cache + i * sizeof(struct thread_list);

		slot_lists_add_cache(
			&heap->base,
			(struct cache_list){ .head_address = list,
					     .length_address =
						     list + offsetof(struct thread_list, length),
					     .slot_bytes = heap->tables->slot_bytes[i] });
	}
}

int64_t tcmalloc_add_thread_caches(struct tcmalloc_heap *heap)
{
	struct memory_view *memory = heap->base.memory;
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) caches = ARRAY_OF(uint64_t);
	struct thread_cache_search search = { heap, seen, caches };

	module_data_search(memory, heap->tables->data, consider_variable, &search);
	for (guint i = 0; i < caches->len; i++) {
		uint64_t cache = g_array_index(caches, uint64_t, i);
		struct span lists = { cache, lists_end(heap->tables, cache) };

		g_array_append_val(heap->metadata, lists);
		for (size_t j = 0; j < G_N_ELEMENTS(link_offsets); j++) {
			consider(&search, memory_view_word(memory, lists.end + link_offsets[j]));
			consider(&search,
				 memory_view_word(memory, lists.end + link_offsets[j] + 8));
		}
	}
	int64_t threads = caches->len ? count_threads(&search) : THREADS_UNKNOWN;

	FOR_EACH(const uint64_t, cache, caches)
		add_thread_lists(heap, *cache);
	return threads;
}

void tcmalloc_add_transfer_caches(struct tcmalloc_heap *heap)
{
	const struct tcmalloc_tables *tables = heap->tables;
	struct memory_view *memory = heap->base.memory;

	for (unsigned i = 1; i < tables->class_count; i++) {
		uint64_t address = tables->central_lists + i * sizeof(struct central_list);
		struct central_list list;

		/* The heads are then read from the buffer, as they were with this count. */
		memory_view_buffer(memory, address, address + sizeof(list));
		memcpy(&list, memory->buffer, sizeof(list));
		for (unsigned j = 0; j < MIN(list.used_transfers, TRANSFER_SLOTS); j++) {
			/* A batch is counted before its head replaces that of an earlier one. */
			bool may_be_stale =
				memory->is_still && list.lock && j + 1 == list.used_transfers;

			slot_lists_add_cache(
				&heap->base,
				(struct cache_list){
					.head_address = address +
							offsetof(struct central_list, transfers) +
							j * sizeof(*list.transfers),
					.length = tables->batch_lengths[i],
					.slot_bytes = tables->slot_bytes[i],
					.is_doubtful = may_be_stale });
		}
	}
}
