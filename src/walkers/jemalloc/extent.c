#include "walkers/jemalloc/extent.h"

#include "walkers/walker.h"

enum record_word {
	RECORD_BITS,
	RECORD_ADDRESS,
	RECORD_BYTES,
	RECORD_FREE_BITS = 8
};

/* In RECORD_BITS the arena comes first. The state lies just below the class, and the number of a
 * slab's free blocks just above it. */
#define SLAB_BIT (1U << 12)
#define CLASS_BITS 8
enum record_state {
	STATE_ACTIVE,
	STATE_RETAINED = 3,
	STATE_MERGING = 5
};

static uint64_t most_slab_blocks(const struct jemalloc_layout *layout)
{
	return jemalloc_page_bytes(layout) / layout->class_bytes[0];
}

size_t jemalloc_record_words(const struct jemalloc_layout *layout)
{
	return RECORD_FREE_BITS + most_slab_blocks(layout) / 64;
}

static uint64_t bytes_of(const struct jemalloc_extent *extent)
{
	return extent->span.end - extent->span.start;
}

static bool is_sound_slab(const struct jemalloc_layout *layout,
			  const struct jemalloc_extent *extent, uint64_t free_count)
{
	uint64_t blocks = bytes_of(extent) / layout->class_bytes[extent->size_class], set_bits = 0;

	if (extent->size_class >= layout->slab_class_count || extent->block_offset || !blocks ||
	    blocks > most_slab_blocks(layout))
		return false;
	for (size_t i = 0; i * 64 < blocks; i++)
		set_bits += extent->free_bits[i] ? __builtin_popcountll(extent->free_bits[i]) : 0;
	return set_bits == free_count &&
	       (blocks % 64 == 0 || extent->free_bits[blocks / 64] >> blocks % 64 == 0);
}

/* From 5.3.1 a large block's size is only rounded to pages, so it lies between two classes. A small
 * block that the profiler samples gets an extent of its own, and keeps its class. */
static bool is_sound_large(const struct jemalloc_layout *layout,
			   const struct jemalloc_extent *extent)
{
	const uint64_t *class_bytes = &layout->class_bytes[extent->size_class];
	uint64_t bytes = bytes_of(extent), page = jemalloc_page_bytes(layout);

	if (extent->block_offset % JEMALLOC_LINE_BYTES)
		return false;
	if (extent->size_class < layout->slab_class_count)
		return extent->block_offset + *class_bytes <= bytes &&
		       bytes <= layout->class_bytes[layout->slab_class_count] + page;
	return bytes > class_bytes[-1] && bytes <= *class_bytes + page;
}

static enum jemalloc_extent_kind kind_of(const struct jemalloc_layout *layout, uint64_t bits,
					 const struct jemalloc_extent *extent)
{
	bool is_before_5_3 = layout->build.is_before_5_3;
	unsigned class_shift = jemalloc_class_shift(layout->build);
	unsigned state_bits = is_before_5_3 ? 2 : 3;
	unsigned state = (bits >> (class_shift - state_bits)) % (1U << state_bits);
	uint64_t free_count = (bits >> (class_shift + CLASS_BITS)) % (2 * most_slab_blocks(layout));

	if (extent->size_class < layout->class_count && state == STATE_ACTIVE) {
		if (bits & SLAB_BIT)
			return is_sound_slab(layout, extent, free_count) ? EXTENT_SLAB
									 : EXTENT_UNREAD;
		return is_sound_large(layout, extent) ? EXTENT_LARGE : EXTENT_UNREAD;
	}
	if (extent->size_class != layout->class_count || state > STATE_MERGING)
		return EXTENT_UNREAD;
	/* Before 5.3, a live block has no class while realloc extends it. */
	if (state == STATE_ACTIVE)
		return is_before_5_3 ? EXTENT_UNREAD : EXTENT_IN_TRANSIT;
	return state <= STATE_RETAINED ? EXTENT_UNUSED : EXTENT_IN_TRANSIT;
}

bool jemalloc_extent_parse(const struct jemalloc_layout *layout, const uint64_t *record,
			   struct jemalloc_extent *out)
{
	uint64_t page_mask = -jemalloc_page_bytes(layout), bits = record[RECORD_BITS];
	uint64_t start = record[RECORD_ADDRESS] & page_mask;
	uint64_t bytes = record[RECORD_BYTES] & page_mask;

	if (!start || !bytes || start >= ADDRESS_LIMIT || bytes > ADDRESS_LIMIT - start)
		return false;
	*out = (struct jemalloc_extent){
		.span = { start, start + bytes },
		.free_bits = record + RECORD_FREE_BITS,
		.block_offset = record[RECORD_ADDRESS] - start,
		.arena = bits % JEMALLOC_MOST_ARENAS,
		.size_class = bits >> jemalloc_class_shift(layout->build),
	};
	out->kind = kind_of(layout, bits, out);
	return out->kind != EXTENT_UNREAD;
}

bool jemalloc_extent_shows_padding(const struct jemalloc_layout *layout,
				   const struct jemalloc_extent *extent)
{
	return extent->kind == EXTENT_LARGE && extent->size_class >= layout->slab_class_count &&
	       (extent->block_offset || bytes_of(extent) > layout->class_bytes[extent->size_class]);
}

struct span jemalloc_large_block(const struct jemalloc_layout *layout,
				 const struct jemalloc_extent *extent, bool is_padded)
{
	uint64_t start = extent->span.start + extent->block_offset;
	uint64_t bytes = layout->class_bytes[extent->size_class];

	if (extent->size_class >= layout->slab_class_count)
		bytes = MIN(bytes,
			    bytes_of(extent) - (is_padded ? jemalloc_page_bytes(layout) : 0));
	return (struct span){ start, start + bytes };
}
