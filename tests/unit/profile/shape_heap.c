#include "shape_heap.h"

#define HEAP_START (1ULL << 32)
#define MAPPINGS_START (1ULL << 44)
#define MAPPED_FROM_BYTES (128 << 10)
#define PAGE_BYTES 4096
#define HEADER_BYTES 8
#define GRAIN_BYTES 16
#define LEAST_CHUNK_BYTES 32

struct hole {
	uint64_t start;
	uint64_t bytes;
};

static int compare_holes(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
	const struct hole *a = left;
	const struct hole *b = right;

	if (a->bytes != b->bytes)
		return a->bytes < b->bytes ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

void shape_heap_init(struct shape_heap *heap)
{
	*heap = (struct shape_heap){
		.blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.holes = g_tree_new_full(compare_holes, NULL, g_free, NULL),
		.hole_at_edge = g_hash_table_new(NULL, NULL),
		.page_is_resident = g_array_new(FALSE, TRUE, sizeof(bool)),
		.top = HEAP_START,
		.last_mapping = MAPPINGS_START,
	};
}

void shape_heap_clear(struct shape_heap *heap)
{
	g_hash_table_unref(heap->blocks);
	g_tree_unref(heap->holes);
	g_hash_table_unref(heap->hole_at_edge);
	g_array_unref(heap->page_is_resident);
}

/* Returns the size of the hole that had this edge, or 0. */
static uint64_t remove_hole(struct shape_heap *heap, uint64_t edge)
{
	const struct hole *found = g_hash_table_lookup(heap->hole_at_edge, GSIZE_TO_POINTER(edge));
	if (!found)
		return 0;

	struct hole hole = *found;
	g_hash_table_remove(heap->hole_at_edge, GSIZE_TO_POINTER(hole.start));
	g_hash_table_remove(heap->hole_at_edge, GSIZE_TO_POINTER(hole.start + hole.bytes + 1));
	g_tree_remove(heap->holes, &hole);
	return hole.bytes;
}

static void add_hole(struct shape_heap *heap, uint64_t start, uint64_t end)
{
	start -= remove_hole(heap, start + 1);
	end += remove_hole(heap, end);
	if (end == heap->top) {
		heap->top = start;
		return;
	}
	struct hole *hole = g_memdup2(&(struct hole){ start, end - start }, sizeof(*hole));
	g_hash_table_insert(heap->hole_at_edge, GSIZE_TO_POINTER(start), hole);
	g_hash_table_insert(heap->hole_at_edge, GSIZE_TO_POINTER(end + 1), hole);
	g_tree_insert(heap->holes, hole, hole);
}

/* The chunk is a little larger than asked for if the rest of its hole would be of no use. */
static struct hole take_chunk(struct shape_heap *heap, uint64_t bytes)
{
	size_t bin = bytes / GRAIN_BYTES;
	if (bin < G_N_ELEMENTS(heap->recent) && heap->recent[bin].count)
		return (struct hole){ heap->recent[bin].chunks[--heap->recent[bin].count], bytes };

	GTreeNode *best = g_tree_lower_bound(heap->holes, &(struct hole){ 0, bytes });
	if (!best) {
		heap->top += bytes;
		return (struct hole){ heap->top - bytes, bytes };
	}
	struct hole hole = *(const struct hole *)g_tree_node_key(best);
	remove_hole(heap, hole.start);
	if (hole.bytes - bytes < LEAST_CHUNK_BYTES)
		return hole;
	add_hole(heap, hole.start + bytes, hole.start + hole.bytes);
	return (struct hole){ hole.start, bytes };
}

static void give_chunk(struct shape_heap *heap, struct hole chunk)
{
	size_t bin = chunk.bytes / GRAIN_BYTES;
	if (bin < G_N_ELEMENTS(heap->recent) &&
	    heap->recent[bin].count < G_N_ELEMENTS(heap->recent[bin].chunks))
		heap->recent[bin].chunks[heap->recent[bin].count++] = chunk.start;
	else
		add_hole(heap, chunk.start, chunk.start + chunk.bytes);
}

static void touch(struct shape_heap *heap, uint64_t address, uint64_t bytes)
{
	GArray *pages = heap->page_is_resident;
	size_t last = (address + bytes - HEAP_START) / PAGE_BYTES;

	g_array_set_size(pages, MAX(pages->len, last + 1));
	for (size_t page = (address - HEAP_START) / PAGE_BYTES; page <= last; page++) {
		heap->resident_bytes += g_array_index(pages, bool, page) ? 0 : PAGE_BYTES;
		g_array_index(pages, bool, page) = true;
	}
}

static void size_mapping(struct shape_heap *heap, struct shape_block *block, uint64_t size_bytes,
			 bool is_written)
{
	uint64_t bytes = (size_bytes + GRAIN_BYTES + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;

	block->usable_bytes = bytes - GRAIN_BYTES;
	heap->resident_bytes -= block->mapped_resident_bytes;
	block->mapped_resident_bytes = is_written ? bytes : PAGE_BYTES;
	heap->resident_bytes += block->mapped_resident_bytes;
}

struct shape_block *shape_heap_find(const struct shape_heap *heap, uint64_t address)
{
	return g_hash_table_lookup(heap->blocks, GSIZE_TO_POINTER(address));
}

struct shape_block *shape_heap_allocate(struct shape_heap *heap, uint64_t size_bytes,
					bool is_written)
{
	struct shape_block *block = g_new0(struct shape_block, 1);

	if (size_bytes >= MAPPED_FROM_BYTES) {
		heap->last_mapping += (1 << 26) + PAGE_BYTES;
		block->address = heap->last_mapping + GRAIN_BYTES;
		size_mapping(heap, block, size_bytes, is_written);
	} else {
		uint64_t grains = (size_bytes + HEADER_BYTES + GRAIN_BYTES - 1) / GRAIN_BYTES;
		struct hole chunk = take_chunk(heap, MAX(LEAST_CHUNK_BYTES, grains * GRAIN_BYTES));
		block->address = chunk.start;
		block->usable_bytes = chunk.bytes - HEADER_BYTES;
		touch(heap, chunk.start, is_written ? size_bytes : 0);
	}
	g_hash_table_insert(heap->blocks, GSIZE_TO_POINTER(block->address), block);
	return block;
}

struct shape_block *shape_heap_resize(struct shape_heap *heap, struct shape_block *block,
				      uint64_t size_bytes)
{
	if (block->mapped_resident_bytes)
		size_mapping(heap, block, size_bytes, true);
	if (size_bytes <= block->usable_bytes)
		return block;

	/* Freed first, it often grows where it is. */
	shape_heap_free(heap, block);
	return shape_heap_allocate(heap, size_bytes, true);
}

void shape_heap_free(struct shape_heap *heap, struct shape_block *block)
{
	heap->resident_bytes -= block->mapped_resident_bytes;
	if (!block->mapped_resident_bytes)
		give_chunk(heap,
			   (struct hole){ block->address, block->usable_bytes + HEADER_BYTES });
	g_hash_table_remove(heap->blocks, GSIZE_TO_POINTER(block->address));
}
