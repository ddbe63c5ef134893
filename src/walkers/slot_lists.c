#include "walkers/slot_lists.h"

#include "base/page.h"

#define SLOT_IS_DOUBTFUL 1ULL
#define MOST_TRIES 8
#define MOST_CACHE_LINKS (32U << 20)
/* A running thread may take a slot and link it to its own blocks, so a list is followed only so far
 * past its length. */
#define MOST_DRIFT_SLOTS 64
/* An extent that a thread keeps changing may have this share of its slots on no list. */
#define LOST_SLOTS_DIVISOR 32

static void set_bit(uint64_t *bits, uint64_t index)
{
	bits[index / 64] |= 1ULL << index % 64;
}

static bool find_slot(const struct slots *slots, uint64_t address, uint64_t *index)
{
	uint64_t offset = address - slots->start;

	*index = offset / slots->slot_bytes;
	return *index < slots->capacity && *index * slots->slot_bytes == offset;
}

static uint64_t read_link(const struct memory_view *memory, uint64_t address, bool is_fresh)
{
	uint64_t link;
	bool is_read = is_fresh ? memory_view_read_fresh(memory, address, &link, sizeof(link))
				: memory_view_read(memory, address, &link, sizeof(link));

	/* A core leaves out pages of zeros, but a running process may have swapped the link out. */
	return is_read || memory->is_still ? link : UINT64_MAX;
}

static bool is_slot(struct extent_heap *heap, uint64_t address, uint64_t slot_bytes)
{
	const struct extent *extent = spans_find(heap->extents, address);
	struct slots slots;
	uint64_t index;

	if (!extent || address % 8)
		return false;
	if (extent->kind == EXTENT_BLOCK)
		return !slot_bytes && address == extent->span.start;
	/* A list may pass through an extent whose own record is damaged. */
	if (extent->kind == EXTENT_UNREAD)
		return true;
	return extent->kind == EXTENT_SLOTS && heap->read_slots(heap, extent, false, &slots) &&
	       (!slot_bytes || slots.slot_bytes == slot_bytes) &&
	       find_slot(&slots, address, &index);
}

/* One reading of a cache's list. */
struct cache_trial {
	uint64_t head;
	uint32_t length; /* that it should have */
	uint32_t count;
	bool is_whole;	/* it ended as it should */
	bool is_astray; /* it went on too far to be the allocator's */
};

static bool goes_astray(const struct extent_heap *heap, const struct cache_trial *trial,
			uint64_t previous, uint64_t link)
{
	if (trial->length == ONE_FOR_EACH_EXTENT)
		return trial->count >= heap->extents->len ||
		       spans_find(heap->extents, link) == spans_find(heap->extents, previous);
	return !heap->memory->is_still && trial->count > (uint64_t)trial->length + MOST_DRIFT_SLOTS;
}

/* Appends the list's slots to those cached. */
static struct cache_trial follow_cache(struct extent_heap *heap, const struct cache_list *list,
				       bool is_fresh)
{
	const struct memory_view *memory = heap->memory;
	struct cache_trial trial = { read_link(memory, list->head_address, is_fresh),
				     .length = list->length };

	if (list->length_address)
		trial.length = (uint32_t)read_link(memory, list->length_address, is_fresh);
	for (uint64_t link = trial.head, previous = 0, checkpoint = 0; link;
	     previous = link, link = read_link(memory, link, is_fresh)) {
		if (link == checkpoint || heap->followed_links >= MOST_CACHE_LINKS ||
		    !is_slot(heap, link, list->slot_bytes))
			return trial;
		trial.is_astray = goes_astray(heap, &trial, previous, link);
		if (trial.is_astray)
			return trial;
		heap->followed_links++;
		g_array_append_val(heap->cached, link);
		/* A loop comes back to a checkpoint, since they are ever further apart. */
		trial.count++;
		if (!(trial.count & (trial.count - 1)))
			checkpoint = link;
	}
	trial.is_whole = trial.count == trial.length || list->length == ONE_FOR_EACH_EXTENT;
	return trial;
}

void slot_lists_add_cache(struct extent_heap *heap, struct cache_list list)
{
	GArray *cached = heap->cached;
	guint first = cached->len;
	struct cache_trial trial = follow_cache(heap, &list, false);
	bool is_still = heap->memory->is_still, is_changing = false;

	for (unsigned tries = 1; !trial.is_whole && !is_still && tries < MOST_TRIES; tries++) {
		struct cache_trial before = trial;

		g_array_set_size(cached, first);
		trial = follow_cache(heap, &list, true);
		is_changing |=
			tries > 1 && (trial.head != before.head || trial.length != before.length ||
				      trial.count != before.count);
	}
	heap->is_cached_sorted = false;
	if (cached->len == first || (trial.is_whole && !list.is_doubtful))
		return;

	/* A list that a running thread keeps changing seldom has its length, nor has one that it is
	 * just adding to. The slots were free a moment ago, but the last may have been taken. */
	bool is_near = !is_still && !trial.is_astray &&
		       (is_changing || trial.count <= (uint64_t)trial.length + 1);
	for (guint i = is_near ? cached->len - 1 : first; i < cached->len; i++)
		g_array_index(cached, uint64_t, i) |= SLOT_IS_DOUBTFUL;
}

/* The first of the cached slots that is at the address or above. */
static guint cached_from(struct extent_heap *heap, uint64_t address)
{
	if (!heap->is_cached_sorted)
		g_array_sort(heap->cached, compare_leading_u64);
	heap->is_cached_sorted = true;
	return numbers_from(heap->cached, address);
}

/* NULL if it is quicker to read each link alone. */
static const uint8_t *read_all_slots(struct extent_heap *heap, const struct slots *slots,
				     bool is_fresh)
{
	size_t bytes = slots->capacity * slots->slot_bytes;

	if (slots->slot_bytes >= page_bytes() ||
	    (is_fresh && !slots->remote_list &&
	     (slots->capacity - slots->used) * page_bytes() < bytes))
		return NULL;
	if (!is_fresh && bytes <= MEMORY_BUFFER_BYTES / 2)
		return memory_view_ahead(heap->memory, slots->start, bytes);
	if (spans_overlap(heap->memory->runs, (struct span){ slots->start, slots->start + bytes }) <
	    bytes / 2)
		return NULL;
	g_byte_array_set_size(heap->copy, bytes);
	memory_view_read_fresh(heap->memory, slots->start, heap->copy->data, bytes);
	return heap->copy->data;
}

/* True if the list ends without leaving the slots or meeting one that is marked. */
static bool mark_list(const struct memory_view *memory, struct slot_map *map, const uint8_t *bytes,
		      uint64_t link)
{
	for (uint64_t index; link;) {
		if (!find_slot(&map->slots, link, &index) || slot_map_has(map->is_free, index))
			return false;
		set_bit(map->is_free, index);
		map->free_count++;
		if (bytes)
			memcpy(&link, bytes + (link - map->slots.start), sizeof(link));
		else
			link = read_link(memory, link, true);
	}
	return true;
}

/* Returns by how many slots the lists and the record disagree; UINT64_MAX if it is not known. */
static uint64_t mark_own_lists(struct extent_heap *heap, struct slot_map *map, bool is_fresh)
{
	const struct slots *slots = &map->slots;
	bool has_lists = slots->lists[0] || slots->lists[1] || slots->remote_list;
	const uint8_t *bytes = has_lists ? read_all_slots(heap, slots, is_fresh) : NULL;
	uint64_t expected = slots->capacity - slots->used, wrong = 0;

	memset(map->is_free, 0, slot_map_bytes(slots));
	map->free_count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(slots->lists); i++)
		wrong += !mark_list(heap->memory, map, bytes, slots->lists[i]);
	wrong += MAX(expected, map->free_count) - MIN(expected, map->free_count);
	return mark_list(heap->memory, map, bytes, slots->remote_list) ? wrong : UINT64_MAX;
}

bool slot_lists_map_own(struct extent_heap *heap, const struct extent *extent, bool is_in_order,
			struct slot_map *map)
{
	bool is_changing = false;

	for (unsigned tries = 0; tries < (heap->memory->is_still ? 1 : MOST_TRIES); tries++) {
		bool is_fresh = tries || !is_in_order;
		struct slots slots;

		if (!heap->read_slots(heap, extent, is_fresh, &slots))
			return false;
		heap->spare_slots -= tries ? 0 : (int64_t)slots.capacity;
		if (heap->spare_slots < 0)
			return false;
		is_changing |= tries && memcmp(&slots, &map->slots, sizeof(slots)) != 0;
		map->slots = slots;
		uint64_t wrong = mark_own_lists(heap, map, is_fresh);
		if (!wrong || (is_changing && wrong <= slots.capacity / LOST_SLOTS_DIVISOR))
			return true;
	}
	return false;
}

void slot_lists_map_cached(struct extent_heap *heap, const struct extent *extent,
			   struct slot_map *map)
{
	memset(map->is_doubtful, 0, slot_map_bytes(&map->slots));
	for (guint i = cached_from(heap, extent->span.start); i < heap->cached->len; i++) {
		uint64_t slot = g_array_index(heap->cached, uint64_t, i), index;

		if (slot >= extent->span.end)
			break;
		if (!find_slot(&map->slots, slot & ~SLOT_IS_DOUBTFUL, &index) ||
		    slot_map_has(map->is_free, index))
			continue;
		set_bit(slot & SLOT_IS_DOUBTFUL ? map->is_doubtful : map->is_free, index);
		map->free_count += !(slot & SLOT_IS_DOUBTFUL);
	}
}

enum piece_kind slot_lists_kind_of(struct extent_heap *heap, const struct extent *extent)
{
	if (extent->kind != EXTENT_BLOCK)
		return (enum piece_kind)extent->kind;

	guint i = cached_from(heap, extent->span.start);
	uint64_t slot = i < heap->cached->len ? g_array_index(heap->cached, uint64_t, i) : 0;

	if (slot == extent->span.start)
		return extent->is_returnable_if_empty ? PIECE_RETURNABLE : PIECE_FREE;
	return slot == (extent->span.start | SLOT_IS_DOUBTFUL) ? PIECE_UNREAD : PIECE_BLOCK;
}

bool slot_lists_may_hold_blocks(struct extent_heap *heap, const struct extent *extent)
{
	struct slot_map map;

	if (extent->kind == EXTENT_RECORDS)
		return false;
	if (extent->kind != EXTENT_SLOTS) {
		enum piece_kind kind = slot_lists_kind_of(heap, extent);
		return kind == PIECE_BLOCK || kind == PIECE_UNREAD;
	}
	if (!slot_lists_map_own(heap, extent, false, &map))
		return true;
	slot_lists_map_cached(heap, extent, &map);
	return map.free_count < map.slots.capacity;
}
