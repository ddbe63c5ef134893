/* walkers/mimalloc/segment_layout.h: the records of mimalloc 2.0.9 to 2.4, as release builds have
 * them. A segment begins with a header and a record for each of its slices. A page is some slices,
 * and its record is that of the first. */
#pragma once
#include "walkers/mimalloc/instance.h"

#define SEGMENT_BYTES (32ULL << 20)
#define SEGMENT_SLICES (SEGMENT_BYTES / SLICE_BYTES)
#define MOST_SLICE_RECORD_BYTES 96
#define MOST_HEADER_BYTES (288 + (SEGMENT_SLICES + 1) * MOST_SLICE_RECORD_BYTES)

enum first_slot_rule {
	FIRST_SLOT_FIXED,
	FIRST_SLOT_BY_SIZE,
	FIRST_SLOT_RECORDED,
};

/* Offsets in bytes. */
struct segment_layout {
	unsigned purge_mask;
	unsigned cookie; /* after the count of pages in use */
	unsigned sizes;	 /* a struct segment_sizes, and then the slices' records */
	unsigned slice_record_bytes;
	enum first_slot_rule first_slot;
	unsigned heap_delayed_list; /* and then the id of the heap's thread */
	bool collect_purges;	    /* mi_collect(true) does not wait for a segment's delay */
};

extern const struct segment_layout segment_layouts[4];

struct segment_sizes {
	uint64_t slices;
	uint64_t header_slices;
	uint32_t is_huge; /* it has one page, of any size */
	uint64_t slice_records;
	uint64_t thread; /* 0 if it is abandoned */
};

struct slice_record {
	uint64_t slices;     /* 0 unless it is the first of a page, or of free ones */
	uint64_t back_bytes; /* from the last one's record to the first one's */
	uint64_t heap;
	struct slots slots; /* of no size if it is free */
};

/* Of the slice at this address. */
struct slice_record segment_layout_decode(const struct segment_layout *layout, const void *record,
					  uint64_t address);

/* Whether the record is that of a page at this address, by every rule of the layout. */
bool slice_record_is_page(const struct slice_record *record, uint64_t address);
