#include "walkers/pymalloc/pool.h"

#include "base/bits.h"

#define REREADS 4

struct pool_map {
	uint32_t block_bytes;
	uint32_t used_count; /* of the blocks at its start, which have been live or on the list */
	uint32_t capacity;
	uint8_t is_free[LARGE_POOL_BYTES / POOL_GRAIN_BYTES / 8];
};

static uint32_t block_bytes_of(const struct pool_header *header)
{
	return (header->size_class + 1) * POOL_GRAIN_BYTES;
}

uint32_t pool_bytes_of(const struct pool_header *header)
{
	if (header->size_class >= POOL_CLASSES)
		return 0;

	uint32_t block_bytes = block_bytes_of(header), bytes = header->last_offset + block_bytes;
	bool fits = (bytes == SMALL_POOL_BYTES || bytes == LARGE_POOL_BYTES) &&
		    header->fresh_offset > sizeof(*header) && header->fresh_offset <= bytes &&
		    (header->fresh_offset - sizeof(*header)) % block_bytes == 0;
	return fits ? bytes : 0;
}

/* A list is believed only if it leaves as many blocks as the header counts, give or take `slack`.
 */
static bool map_pool(const uint8_t *bytes, struct span pool, uint32_t arena_index, uint32_t slack,
		     struct pool_map *map)
{
	struct pool_header header;

	memcpy(&header, bytes, sizeof(header));
	if (pool_bytes_of(&header) != pool.end - pool.start || header.arena_index != arena_index)
		return false;

	uint32_t size = block_bytes_of(&header);
	*map = (struct pool_map){ size, (header.fresh_offset - sizeof(header)) / size,
				  .capacity = (pool.end - pool.start - sizeof(header)) / size };
	uint32_t live_count = map->used_count;
	for (uint64_t link = header.first_free; link; live_count--) {
		uint64_t offset = link - pool.start - sizeof(header);
		if (offset >= (uint64_t)map->used_count * size || (uint32_t)offset % size ||
		    bit_is_set(map->is_free, (uint32_t)offset / size))
			return false;
		bit_set(map->is_free, (uint32_t)offset / size);
		memcpy(&link, bytes + sizeof(header) + offset, sizeof(link));
	}
	return header.live_count - live_count + slack <= 2 * slack;
}

static bool read_pool(struct memory_view *memory, struct span pool, uint32_t arena_index,
		      struct pool_map *map)
{
	size_t size = pool.end - pool.start;
	const uint8_t *bytes = memory_view_ahead(memory, pool.start, size);
	uint8_t again[LARGE_POOL_BYTES];

	/* A thread may have been stopped between a change of the list and that of the count. */
	if (map_pool(bytes, pool, arena_index, memory->is_still && memory->has_busy_thread, map))
		return true;
	for (unsigned i = 0; i < REREADS && !memory->is_still; i++) {
		memory_view_read_fresh(memory, pool.start, again, size);
		if (map_pool(again, pool, arena_index, 0, map))
			return true;
	}
	return false;
}

void pool_report(struct memory_view *memory, struct span pool, uint32_t arena_index,
		 struct heap_sink *sink)
{
	struct pool_map map;

	/* It was first used after the look began. */
	if (!memory->is_still && !memory_view_has(memory, pool.start) &&
	    !spans_find(memory->swapped, pool.start)) {
		sink->piece(sink, PIECE_FREE, pool);
		return;
	}
	if (!read_pool(memory, pool, arena_index, &map)) {
		sink->piece(sink, PIECE_UNREAD, pool);
		return;
	}

	uint64_t first = pool.start + sizeof(struct pool_header), free_from = first;
	for (uint32_t i = 0; i < map.used_count; i++) {
		if (bit_is_set(map.is_free, i))
			continue;
		uint64_t block = first + (uint64_t)i * map.block_bytes;
		if (free_from < block)
			sink->piece(sink, PIECE_FREE, (struct span){ free_from, block });
		free_from = block + map.block_bytes;
		sink->piece(sink, PIECE_BLOCK, (struct span){ block, free_from });
	}

	uint64_t end = first + (uint64_t)map.capacity * map.block_bytes;
	if (free_from < end)
		sink->piece(sink, PIECE_FREE, (struct span){ free_from, end });
}
