/* walkers/jemalloc/extent_reader.h: all extents of one jemalloc, in address order.
 *
 * Their records are scattered, so it takes many extents from the tree, and then reads their records
 * in the order in which those lie. An extent counts only if its record and the tree agree. */
#pragma once
#include "walkers/jemalloc/extent.h"
#include "walkers/jemalloc/radix_tree.h"

struct extent_reader;

struct extent_reader *extent_reader_new(const struct memory_view *memory, const GArray *bases,
					const struct jemalloc_tree *tree);
void extent_reader_free(struct extent_reader *reader);
DEFINE_AUTO(struct extent_reader, extent_reader_free)

/* The next batch, as struct jemalloc_extent, valid until the next call; NULL at the end. */
const GArray *extent_reader_next(struct extent_reader *reader);
