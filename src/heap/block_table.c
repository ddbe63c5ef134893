#include "heap/block_table.h"

#include "base/collections.h"

#define CLUSTER_GAP_BYTES (16 << 20)

static uint64_t end_of(const struct heap_block *block)
{
	return block_span(block).end;
}

void block_table_grow(struct block_table *table)
{
	table->room += table->room / 2 + 1024;
	table->blocks = g_renew(struct heap_block, table->blocks, table->room);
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

static void add_cluster(struct block_table *table, uint32_t first, uint32_t last)
{
	const struct heap_block *blocks = table->blocks;
	struct block_cluster cluster = { .start = block_address(&blocks[first]),
					 .end = end_of(&blocks[last]) };
	uint64_t bytes = cluster.end - cluster.start;

	while (bytes >> cluster.shift > last - first + 1)
		cluster.shift++;
	size_t slices = (bytes >> cluster.shift) + 2;
	cluster.first = g_new(uint32_t, slices);
	for (size_t slice = 0; slice < slices; slice++) {
		while (first < last &&
		       end_of(&blocks[first]) <= cluster.start + (slice << cluster.shift))
			first++;
		cluster.first[slice] = first;
	}
	g_array_append_val(table->clusters, cluster);
}

static void clear_cluster(void *cluster)
{
	g_free(((struct block_cluster *)cluster)->first);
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

/* The part of a cluster that an address is in. */
struct slice {
	const uint32_t *first; /* and that of the next; NULL if the address is past all blocks */
	uint32_t fraction;     /* how far into the slice it is, in 65,536ths */
};

static inline struct slice slice_of(struct block_table *table, uint64_t address)
{
	if (address >= table->bounds.end)
		return (struct slice){ 0 };

	const struct block_cluster *cluster = cluster_from(table, address);
	uint64_t offset = MAX(address, cluster->start) - cluster->start;
	return (struct slice){ &cluster->first[offset >> cluster->shift],
			       (uint16_t)(offset << 16 >> cluster->shift) };
}

/* Neighbours are mostly of one size, so this is the block or one beside it. */
static inline uint32_t guess(struct slice slice)
{
	return slice.first[0] +
	       ((uint64_t)(slice.first[1] - slice.first[0]) * slice.fraction >> 16);
}

static inline uint32_t search(const struct heap_block *blocks, struct slice slice, uint32_t middle,
			      uint64_t address)
{
	uint32_t low = slice.first[0], high = slice.first[1];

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
	struct slice slice = slice_of(table, address);
	return slice.first ? search(table->blocks, slice, guess(slice), address) : table->count;
}

void block_table_from_each(struct block_table *table, const uint64_t *addresses, size_t count,
			   uint32_t *blocks)
{
	struct slice slices[BLOCKS_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		slices[i] = slice_of(table, addresses[i]);
		__builtin_prefetch(slices[i].first);
	}
	for (size_t i = 0; i < count; i++) {
		blocks[i] = table->count;
		if (slices[i].first) {
			blocks[i] = guess(slices[i]);
			__builtin_prefetch(&table->blocks[blocks[i]]);
			__builtin_prefetch(&table->blocks[MIN(blocks[i] + 2, table->count)]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		if (slices[i].first)
			blocks[i] = search(table->blocks, slices[i], blocks[i], addresses[i]);
	}
}

uint32_t block_table_find(struct block_table *table, uint64_t address)
{
	uint32_t next = block_table_from(table, address);
	return next < table->count && block_address(&table->blocks[next]) <= address ? next
										     : NO_BLOCK;
}
