/* base/slab.h: an array that grows by small chunks, so that nothing in it is ever copied. */
#pragma once
#include <glib.h>

#include "base/allowance.h"

#define SLAB_CHUNK_ITEMS 64

struct slab {
	GPtrArray *chunks;
	uint32_t item_bytes;
	uint32_t length;
	struct allowance *allowance;
};

void slab_init(struct slab *slab, size_t item_bytes, struct allowance *allowance);
void slab_destroy(struct slab *slab);
uint32_t slab_append(struct slab *slab, const void *item); /* returns its index */

static inline void *slab_at(const struct slab *slab, uint32_t index)
{
	return (char *)slab->chunks->pdata[index / SLAB_CHUNK_ITEMS] +
	       (size_t)(index % SLAB_CHUNK_ITEMS) * slab->item_bytes;
}
