#include "heap/block_table.h"

#include "base/collections.h"
#include "memory/spans.h"

#define CLUSTER_GAP_BYTES (16 << 20)

static uint64_t end_of(const struct heap_block *block)
{
	return block_address(block) + block_bytes(block);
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
	if (table->count)
		table->bounds =
			(struct span){ block_address(blocks), end_of(&blocks[table->count - 1]) };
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

/* The first block of the address's slice, followed by that of the next; or NULL. */
static const uint32_t *find_slice(struct block_table *table, uint64_t address)
{
	const struct block_cluster *cluster = table->recent;

	if (spans_locate(&address, cluster)) {
		if (spans_locate(&address, &table->bounds))
			return NULL;
		cluster = bsearch(&address, table->clusters->data, table->clusters->len,
				  sizeof(*cluster), spans_locate);
		if (!cluster)
			return NULL;
		table->recent = cluster;
	}
	return &cluster->first[(address - cluster->start) >> cluster->shift];
}

void block_table_prefetch(struct block_table *table, const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(find_slice(table, addresses[i]));
	for (size_t i = 0; i < count; i++) {
		const uint32_t *slice = find_slice(table, addresses[i]);
		if (slice) {
			__builtin_prefetch(&table->blocks[slice[0]]);
			__builtin_prefetch(&table->blocks[slice[1]]);
		}
	}
}

uint32_t block_table_find(struct block_table *table, uint64_t address)
{
	const uint32_t *slice = find_slice(table, address);
	if (!slice)
		return NO_BLOCK;

	uint32_t low = slice[0], high = slice[1];
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (end_of(&table->blocks[middle]) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	const struct heap_block *block = &table->blocks[low];
	return address - block_address(block) < block_bytes(block) ? low : NO_BLOCK;
}
