#include "heap/block_table.h"

#include "base/bits.h"
#include "base/collections.h"
#include "heap/large_array.h"

#define CLUSTER_GAP_BYTES (16 << 20)
#define BLOCKS_IN_SLICE 2 /* on average; or up to twice that */
#define GRAIN_BYTES 16
#define LEAST_SHIFT 9 /* so the smallest slice has 32 grains */

/* Most pointers are to the start of a block. Where blocks are small, the slice alone then tells
 * which, and the slices are few enough to stay in a cache. */
struct block_slice {
	uint32_t first : 31;	/* the first block that ends past its start */
	uint32_t straddles : 1; /* that block starts before it */
	uint32_t starts; /* a bit for each of its first grains at which a block starts, up to the
			  * first block that starts elsewhere */
};

static uint64_t end_of(const struct heap_block *block)
{
	return block_span(block).end;
}

void block_table_grow(struct block_table *table)
{
	table->room += table->room / 2 + 1024;
	table->blocks = large_array_resize(table->blocks, table->room * sizeof(struct heap_block));
}

static uint32_t series_end(const struct block_table *table, uint32_t start)
{
	uint32_t end = start + (start < table->count);

	while (end < table->count && table->blocks[end - 1].place < table->blocks[end].place)
		end++;
	return end;
}

static void merge(struct heap_block *blocks, uint32_t middle, uint32_t end)
{
	g_autofree struct heap_block *left = g_memdup2(blocks, middle * sizeof(*blocks));

	for (uint32_t i = 0, j = middle; i < middle;) {
		struct heap_block *to = &blocks[i + j - middle];
		*to = j < end && blocks[j].place < left[i].place ? blocks[j++] : left[i++];
	}
}

static void sort(struct block_table *table)
{
	for (bool has_merged = true; has_merged;) {
		has_merged = false;
		for (uint32_t start = 0, end; start < table->count; start = end) {
			uint32_t middle = series_end(table, start);
			end = series_end(table, middle);
			if (middle == end)
				break;
			merge(table->blocks + start, middle - start, end - start);
			has_merged = true;
		}
	}
}

static struct block_slice make_slice(const struct heap_block *blocks, uint32_t first, uint32_t last,
				     uint64_t start)
{
	struct block_slice slice = { first, block_address(&blocks[first]) < start, 0 };

	for (uint32_t i = first + slice.straddles; i <= last; i++) {
		uint64_t offset = block_address(&blocks[i]) - start;
		if (offset >> LEAST_SHIFT || offset % GRAIN_BYTES)
			break;
		slice.starts |= 1U << offset / GRAIN_BYTES;
	}
	return slice;
}

static void add_cluster(struct block_table *table, uint32_t first, uint32_t last)
{
	const struct heap_block *blocks = table->blocks;
	struct block_cluster cluster = { .start = block_address(&blocks[first]) & -GRAIN_BYTES,
					 .end = end_of(&blocks[last]),
					 .shift = LEAST_SHIFT };
	uint64_t bytes = cluster.end - cluster.start;

	while (bytes >> cluster.shift > (last - first) / BLOCKS_IN_SLICE + 1)
		cluster.shift++;
	size_t count = (bytes >> cluster.shift) + 2;
	cluster.slices = large_array_resize(NULL, count * sizeof(*cluster.slices));
	for (size_t i = 0; i < count; i++) {
		uint64_t start = cluster.start + (i << cluster.shift);
		while (first < last && end_of(&blocks[first]) <= start)
			first++;
		cluster.slices[i] = make_slice(blocks, first, last, start);
	}
	g_array_append_val(table->clusters, cluster);
}

static void clear_cluster(void *cluster)
{
	g_free(((struct block_cluster *)cluster)->slices);
}

void block_table_index(struct block_table *table)
{
	static const struct block_cluster none;
	const struct heap_block *blocks = table->blocks;

	block_table_drop_index(table);
	sort(table);
	table->clusters = ARRAY_OF(struct block_cluster);
	table->recent = &none;
	g_array_set_clear_func(table->clusters, clear_cluster);
	for (uint32_t i = 0, first = 0; i < table->count; i++) {
		if (i + 1 == table->count ||
		    block_address(&blocks[i + 1]) - end_of(&blocks[i]) > CLUSTER_GAP_BYTES) {
			add_cluster(table, first, i);
			first = i + 1;
		}
	}
	table->bounds = table->count ? (struct span){ block_address(blocks),
						      end_of(&blocks[table->count - 1]) }
				     : (struct span){ 0 };
}

void block_table_drop_index(struct block_table *table)
{
	g_clear_pointer(&table->clusters, g_array_unref);
}

void block_table_clear(struct block_table *table)
{
	block_table_drop_index(table);
	g_free(table->blocks);
	*table = (struct block_table){ 0 };
}

/* The first cluster that ends past the address, which is before the end of the last. */
static inline const struct block_cluster *cluster_from(struct block_table *table, uint64_t address)
{
	const struct block_cluster *cluster = table->recent;

	if (address - cluster->start < cluster->end - cluster->start)
		return cluster;
	cluster = (const void *)table->clusters->data;
	for (guint left = table->clusters->len; left > 1; left -= left / 2)
		cluster += cluster[left / 2 - 1].end <= address ? left / 2 : 0;
	return table->recent = cluster;
}

/* Where an address is in the index. One before its cluster is in the first slice. */
struct slice_place {
	const struct block_slice *slice; /* NULL if the address is past all blocks */
	uint32_t offset;   /* in the slice; UINT32_MAX if that is too much, or negative */
	uint32_t fraction; /* the same in 65,536ths of the slice */
};

static inline struct slice_place place_of(struct block_table *table, uint64_t address)
{
	if (address >= table->bounds.end)
		return (struct slice_place){ 0 };

	const struct block_cluster *cluster = cluster_from(table, address);
	if (address < cluster->start)
		return (struct slice_place){ cluster->slices, UINT32_MAX, 0 };

	uint64_t offset = (address - cluster->start) & ((1ULL << cluster->shift) - 1);
	return (struct slice_place){ &cluster->slices[(address - cluster->start) >> cluster->shift],
				     MIN(offset, UINT32_MAX), offset << 16 >> cluster->shift };
}

/* The block and AT_BLOCK_START, if the slice tells. Otherwise a guess: neighbours are mostly of one
 * size, so it is the block or one beside it. */
static inline uint32_t guess(struct slice_place place)
{
	const struct block_slice *slice = place.slice;
	uint32_t grain = place.offset / GRAIN_BYTES % 32;

	if (place.offset == grain * GRAIN_BYTES && slice->starts >> grain & 1)
		return (slice->first + slice->straddles +
			bits_count(slice->starts & ((1U << grain) - 1))) |
		       AT_BLOCK_START;
	return slice->first + ((uint64_t)(slice[1].first - slice->first) * place.fraction >> 16);
}

static inline uint32_t search(const struct heap_block *blocks, const struct block_slice *slice,
			      uint32_t middle, uint64_t address)
{
	uint32_t low = slice[0].first, high = slice[1].first;

	middle += middle < high && end_of(&blocks[middle]) <= address;
	if (address - block_address(&blocks[middle]) < block_bytes(&blocks[middle]))
		return middle;
	while (low < high) {
		middle = low + (high - low) / 2;
		if (end_of(&blocks[middle]) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint32_t block_table_from(struct block_table *table, uint64_t address)
{
	struct slice_place place = place_of(table, address);
	if (!place.slice)
		return table->count;

	uint32_t block = guess(place);
	return block & AT_BLOCK_START ? block & ~AT_BLOCK_START
				      : search(table->blocks, place.slice, block, address);
}

void block_table_locate_each(struct block_table *table, const uint64_t *addresses, size_t count,
			     uint32_t *blocks)
{
	struct slice_place places[BLOCKS_AT_ONCE];
	uint16_t guessed[BLOCKS_AT_ONCE];
	size_t guesses = 0;

	for (size_t i = 0; i < count; i++) {
		places[i] = place_of(table, addresses[i]);
		__builtin_prefetch(places[i].slice);
	}
	for (size_t i = 0; i < count; i++) {
		blocks[i] = places[i].slice ? guess(places[i]) : table->count;
		if (places[i].slice && !(blocks[i] & AT_BLOCK_START)) {
			guessed[guesses++] = i;
			__builtin_prefetch(&table->blocks[blocks[i]]);
			__builtin_prefetch(&table->blocks[MIN(blocks[i] + 2, table->count)]);
		}
	}
	for (size_t g = 0; g < guesses; g++) {
		size_t i = guessed[g];
		uint32_t block = search(table->blocks, places[i].slice, blocks[i], addresses[i]);
		bool is_start = block_address(&table->blocks[block]) == addresses[i];
		blocks[i] = block | (is_start ? AT_BLOCK_START : 0);
	}
}

void block_table_from_each(struct block_table *table, const uint64_t *addresses, size_t count,
			   uint32_t *blocks)
{
	block_table_locate_each(table, addresses, count, blocks);
	for (size_t i = 0; i < count; i++) {
		blocks[i] &= ~AT_BLOCK_START;
		__builtin_prefetch(table->blocks ? &table->blocks[blocks[i]] : NULL);
	}
}

uint32_t block_table_find(struct block_table *table, uint64_t address)
{
	uint32_t next = block_table_from(table, address);
	return next < table->count && block_address(&table->blocks[next]) <= address ? next
										     : NO_BLOCK;
}
