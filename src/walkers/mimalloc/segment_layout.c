#include "walkers/mimalloc/segment_layout.h"

#define CAPPED_SLOT_BYTES (2ULL << 30)
#define REMOTE_LIST_FLAGS 3ULL

const struct segment_layout segment_layouts[] = {
	{ 48, 216, 224, 80, FIRST_SLOT_FIXED, 2840, false },   /* 2.0.9 */
	{ 48, 216, 224, 80, FIRST_SLOT_BY_SIZE, 2840, false }, /* 2.1.1 and 2.1.2 */
	{ 48, 216, 224, 96, FIRST_SLOT_RECORDED, 8, true },    /* 2.1.4 to 2.1.7 */
	{ 56, 224, 248, 96, FIRST_SLOT_RECORDED, 8, true },    /* from 2.1.8 */
};

struct record_start {
	uint32_t slices;
	uint32_t back_bytes;
	uint16_t state;
	uint16_t capacity;
	uint16_t reserved;
	uint16_t flags;
	uint64_t free_list;
};

struct short_record {
	struct record_start start;
	uint32_t used;
	uint32_t slot_bytes;
	uint64_t local_list;
	uint64_t remote_list;
	uint64_t heap;
};

struct long_record {
	struct record_start start;
	uint64_t local_list;
	uint16_t used;
	uint64_t slot_bytes;
	uint64_t first_slot;
	uint64_t remote_list;
	uint64_t heap;
};

/* Small slots begin a little way in, so that pages' first slots use different cache lines. */
static uint64_t first_slot_offset(enum first_slot_rule rule, uint64_t slot_bytes)
{
	if (rule == FIRST_SLOT_FIXED)
		return slot_bytes <= 1024 ? 384 : 0;
	if (slot_bytes <= 64)
		return 3 * slot_bytes;
	return slot_bytes <= 512 ? slot_bytes : 0;
}

static struct long_record lengthen(const struct segment_layout *layout, const void *bytes,
				   uint64_t address)
{
	struct short_record record;

	memcpy(&record, bytes, sizeof(record));
	return (struct long_record){
		.start = record.start,
		.local_list = record.local_list,
		.used = MIN(record.used, UINT16_MAX),
		.slot_bytes = record.slot_bytes == CAPPED_SLOT_BYTES
				      ? record.start.slices * SLICE_BYTES
				      : record.slot_bytes,
		.first_slot = address + first_slot_offset(layout->first_slot, record.slot_bytes),
		.remote_list = record.remote_list,
		.heap = record.heap,
	};
}

struct slice_record segment_layout_decode(const struct segment_layout *layout, const void *record,
					  uint64_t address)
{
	struct long_record full;

	if (layout->first_slot == FIRST_SLOT_RECORDED)
		memcpy(&full, record, sizeof(full));
	else
		full = lengthen(layout, record, address);
	return (struct slice_record){ full.start.slices,
				      full.start.back_bytes,
				      full.heap,
				      { .start = full.first_slot,
					.slot_bytes = full.slot_bytes,
					.reserved = full.start.reserved,
					.capacity = full.start.capacity,
					.used = full.used,
					.lists = { full.start.free_list, full.local_list },
					.remote_list = full.remote_list & ~REMOTE_LIST_FLAGS } };
}

bool slice_record_is_page(const struct slice_record *record, uint64_t address)
{
	const struct slots *slots = &record->slots;
	struct span span = { address, address + record->slices * SLICE_BYTES };

	return !record->back_bytes && mimalloc_slots_fit(slots, span) &&
	       slots->reserved == (span.end - slots->start) / slots->slot_bytes;
}
