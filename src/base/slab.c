#include "base/slab.h"

void slab_init(struct slab *slab, size_t item_bytes, struct allowance *allowance)
{
	*slab = (struct slab){
		.chunks = g_ptr_array_new_with_free_func(g_free),
		.item_bytes = item_bytes,
		.allowance = allowance,
	};
}

static size_t chunk_bytes(const struct slab *slab)
{
	return (size_t)SLAB_CHUNK_ITEMS * slab->item_bytes;
}

void slab_destroy(struct slab *slab)
{
	slab->allowance->used_bytes -= slab->chunks->len * chunk_bytes(slab);
	g_ptr_array_unref(slab->chunks);
}

uint32_t slab_append(struct slab *slab, const void *item)
{
	if (slab->length % SLAB_CHUNK_ITEMS == 0) {
		g_ptr_array_add(slab->chunks, g_malloc(chunk_bytes(slab)));
		slab->allowance->used_bytes += chunk_bytes(slab);
	}
	memcpy(slab_at(slab, slab->length), item, slab->item_bytes);
	return slab->length++;
}
