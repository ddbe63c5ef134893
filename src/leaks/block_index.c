#include "leaks/block_index.h"

#include "memory/spans.h"

#define RADIX_BITS 11
#define CLUSTER_GAP_BYTES (16 << 20)

/* The target waits for this, so it is a radix sort, over only the bits that differ. */
void blocks_sort(struct block_list *list)
{
	g_autofree struct listed_block *spare = g_new(struct listed_block, list->count);
	uint64_t differing = 0;

	for (size_t i = 1; i < list->count; i++)
		differing |= list->blocks[i].address ^ list->blocks[0].address;
	while (differing) {
		unsigned shift = __builtin_ctzll(differing);
		const uint64_t mask = (1 << RADIX_BITS) - 1;
		size_t next[(1 << RADIX_BITS) + 1] = { 0 };

		for (size_t i = 0; i < list->count; i++)
			next[(list->blocks[i].address >> shift & mask) + 1]++;
		for (size_t digit = 1; digit <= mask; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < list->count; i++)
			spare[next[list->blocks[i].address >> shift & mask]++] = list->blocks[i];

		struct listed_block *sorted = spare;
		spare = list->blocks;
		list->blocks = sorted;
		differing &= ~(mask << shift);
	}
}

static void add_cluster(struct block_index *index, uint32_t first, uint32_t last)
{
	const struct listed_block *blocks = index->blocks;
	struct cluster cluster = { .start = blocks[first].address - BLOCK_MARGIN_BYTES,
				   .end = block_end(&blocks[last]) + 1 };
	uint64_t bytes = cluster.end - cluster.start;

	while (bytes >> cluster.shift > 2 * (uint64_t)(last - first + 1))
		cluster.shift++;
	size_t slices = (bytes >> cluster.shift) + 2;
	cluster.first = g_new(uint32_t, slices);
	for (size_t slice = 0; slice < slices; slice++) {
		while (first < last &&
		       block_end(&blocks[first]) <= cluster.start + (slice << cluster.shift))
			first++;
		cluster.first[slice] = first;
	}
	g_array_append_val(index->clusters, cluster);
}

static void clear_cluster(void *cluster)
{
	g_free(((struct cluster *)cluster)->first);
}

void block_index_init(struct block_index *index, const struct block_list *list)
{
	static const struct cluster none;
	const struct listed_block *blocks = list->blocks;

	*index = (struct block_index){ .blocks = blocks,
				       .clusters = ARRAY_OF(struct cluster),
				       .recent = &none };
	g_array_set_clear_func(index->clusters, clear_cluster);
	for (uint32_t i = 0, first = 0; i < list->count; i++) {
		if (i + 1 == list->count ||
		    blocks[i + 1].address - block_end(&blocks[i]) > CLUSTER_GAP_BYTES) {
			add_cluster(index, first, i);
			first = i + 1;
		}
	}
	if (list->count) {
		index->start = blocks[0].address - BLOCK_MARGIN_BYTES;
		index->span = block_end(&blocks[list->count - 1]) - index->start + 1;
	}
}

void block_index_clear(struct block_index *index)
{
	g_clear_pointer(&index->clusters, g_array_unref);
}

/* The first block of the address's slice, followed by that of the next; or NULL. */
static const uint32_t *find_slice(struct block_index *index, uint64_t address)
{
	const struct cluster *cluster = index->recent;
	if (spans_locate(&address, cluster)) {
		if (address - index->start >= index->span)
			return NULL;
		cluster = bsearch(&address, index->clusters->data, index->clusters->len,
				  sizeof(*cluster), spans_locate);
		if (!cluster)
			return NULL;
		index->recent = cluster;
	}
	return &cluster->first[(address - cluster->start) >> cluster->shift];
}

void block_index_prefetch(struct block_index *index, const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(find_slice(index, addresses[i]));
	for (size_t i = 0; i < count; i++) {
		const uint32_t *slice = find_slice(index, addresses[i]);
		if (slice) {
			__builtin_prefetch(&index->blocks[slice[0]]);
			__builtin_prefetch(&index->blocks[slice[1]]);
		}
	}
}

/* The first block of the address's cluster that ends past it, or else the last. */
static uint32_t find_from(struct block_index *index, uint64_t address)
{
	const uint32_t *slice = find_slice(index, address);
	if (!slice)
		return NO_BLOCK;

	uint32_t low = slice[0], high = slice[1];
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (block_end(&index->blocks[middle]) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint32_t block_index_find(struct block_index *index, uint64_t address)
{
	uint32_t found = find_from(index, address);
	bool is_inside = found != NO_BLOCK && index->blocks[found].address <= address &&
			 address < block_end(&index->blocks[found]);
	return is_inside ? found : NO_BLOCK;
}

uint32_t block_index_find_beside(struct block_index *index, uint64_t address)
{
	uint32_t next = find_from(index, address);

	if (next == NO_BLOCK || block_end(&index->blocks[next]) == address)
		return next;
	if (next && block_end(&index->blocks[next - 1]) == address)
		return next - 1;
	return index->blocks[next].address - address <= BLOCK_MARGIN_BYTES ? next : NO_BLOCK;
}
