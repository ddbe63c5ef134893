#include "support/made_slots.h"

#define ARENA 0x20000000000ULL
#define LEAF 0x7f0000000000ULL
#define MAP (LEAF + 0x10000)
#define DATA 0x7f0010000000ULL
#define HEAP (DATA + 0x400)
#define SLICE 0x10000ULL
#define THREAD 0x7f0020000740ULL
#define COOKIE 0x9e3779b97f4a7c15ULL

struct made_page {
	uint64_t slice, slices, offset, slot_bytes, capacity, used;
};

static void put_queues(struct made_slots *made, uint64_t queues, uint64_t queue_bytes)
{
	for (uint64_t i = 0, bytes = 8; i < 24; i++) {
		made_slots_put(made, queues + (i + 1) * queue_bytes - 8, bytes);
		if (i)
			bytes += bytes < 64 ? 8 : 1ULL << (g_bit_storage(bytes) - 3);
	}
}

static uint64_t reserved_of(struct made_page page)
{
	return (page.slices * SLICE - page.offset) / page.slot_bytes;
}

static bool has_short_records(const struct made_slots *made)
{
	return made->version < MADE_MIMALLOC_2_2;
}

static uint64_t slice_record(const struct made_slots *made, uint64_t slice)
{
	return ARENA + (has_short_records(made) ? 264 + 80 * slice : 288 + 96 * slice);
}

static uint64_t put_segment_page(struct made_slots *made, struct made_page page)
{
	uint64_t record = slice_record(made, page.slice);

	made_slots_put(made, record, page.slices);
	made_slots_put(made, record + 8, page.capacity << 16 | reserved_of(page) << 32);
	if (has_short_records(made)) {
		made_slots_put(made, record + 24, page.used | page.slot_bytes << 32);
		made_slots_put(made, record + 48, HEAP);
	} else {
		made_slots_put(made, record + 32, page.used);
		made_slots_put(made, record + 40, page.slot_bytes);
		made_slots_put(made, record + 48, ARENA + page.slice * SLICE + page.offset);
		made_slots_put(made, record + 64, HEAP);
	}
	return record;
}

static void put_segment_header(struct made_slots *made)
{
	bool is_short = has_short_records(made);
	uint64_t cookie = ARENA + (is_short ? 216 : 224), sizes = ARENA + (is_short ? 224 : 248);

	made_slots_put(made, ARENA + (is_short ? 48 : 56), 1 << 9); /* the slices to purge */
	made_slots_put(made, cookie - 8, 3);
	made_slots_put(made, cookie, COOKIE ^ ARENA);
	made_slots_put(made, sizes, 512);
	made_slots_put(made, sizes + 8, 1);
	made_slots_put(made, sizes + 24, 512);
	made_slots_put(made, sizes + 32, THREAD);
	put_segment_page(made, (struct made_page){ 0, 1, .slot_bytes = SLICE });
	made_slots_put(made, slice_record(made, 8), 504);
	made_slots_put(made, slice_record(made, 511),
		       (slice_record(made, 511) - slice_record(made, 8)) << 32);
}

/* Of three segments, with the first in use and the second waiting for a purge. */
static void put_segment_arena(struct made_slots *made)
{
	uint64_t record = DATA + 0x1800, bitmaps = record + 184;

	made_slots_put(made, DATA + 0x100, record);
	made_slots_put(made, record + 32, ARENA);
	made_slots_put(made, record + 40, 3);
	made_slots_put(made, record + 48, 1);
	made_slots_put(made, record + 152, bitmaps + 8);
	made_slots_put(made, record + 168, bitmaps + 32);
	made_slots_put(made, bitmaps, 1);
	made_slots_put(made, bitmaps + 32, 2);
}

static void lay_out_segment(struct made_slots *made)
{
	bool is_short = has_short_records(made);
	uint64_t offset = made->version == MADE_MIMALLOC_2_0 ? 384 : 96;
	uint64_t delayed_list = HEAP + (is_short ? 2840 : 8);

	put_queues(made, HEAP + (is_short ? 1040 : 1280), 24);
	made_slots_put(made, delayed_list + 8, THREAD);
	made_slots_put(made, delayed_list + 24, COOKIE);
	put_segment_header(made);
	if (!is_short)
		put_segment_arena(made);

	made->record = put_segment_page(made, (struct made_page){ 1, 1, offset, 32, 8, 6 });
	made->own_list = made->record + 16;
	made->other_list = delayed_list;
	made_slots_add_small(made, ARENA + SLICE + offset);
	put_segment_page(made, (struct made_page){ 2, 5, 0, 5 * SLICE, 1, 1 });
	made->large_block = ARENA + 2 * SLICE;
	made_slots_add_block(made, made->large_block, 5 * SLICE);
	put_segment_page(made, (struct made_page){ .slice = 7, .slices = 1, .slot_bytes = 2048 });
	made->returnable = ARENA + 9 * SLICE;
}

static uint64_t put_mapped_page(struct made_slots *made, struct made_page page)
{
	bool is_apart = made->version == MADE_MIMALLOC_3_4;
	uint64_t start = ARENA + page.slice * SLICE, first_slot = start + page.offset;
	uint64_t record = is_apart ? ARENA + 0x1000 + 112 * page.slice : start;
	uint64_t memory_id = record + (is_apart ? 88 : 96);

	made_slots_put(made, record, THREAD);
	made_slots_put(made, record + 16,
		       page.used | page.capacity << 16 | reserved_of(page) << 32);
	made_slots_put(made, record + 32, 1);
	made_slots_put(made, record + 40, page.slot_bytes);
	made_slots_put(made, record + 48, is_apart ? (first_slot - record) / 8 : first_slot);
	made_slots_put(made, record + (is_apart ? 56 : 64), HEAP);
	made_slots_put(made, memory_id, ARENA);
	made_slots_put(made, memory_id + 8, page.slice | page.slices << 32);
	made_slots_put(made, memory_id + 16, 7);
	for (uint64_t i = 0; i < page.slices; i++)
		made_slots_put(made, LEAF + (page.slice + i) * 8, record);
	return record;
}

void made_mimalloc_add_untouched_pages(struct made_slots *made, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		put_mapped_page(made,
				(struct made_page){ 16 + 8 * i, 8, 8, 8, UINT16_MAX, UINT16_MAX });
	g_array_index(made->memory->regions, struct map_entry, 0).end =
		ARENA + (16 + 8 * count) * SLICE;
}

/* Of 16 slices: the header, two pages, one for threads' heaps, and eight free ones. */
static void put_slice_arena(struct made_slots *made)
{
	bool is_new = made->version == MADE_MIMALLOC_3_4;
	const uint64_t bitmaps[] = { ARENA + 0x300, ARENA + 0x4c0, ARENA + 0x580, ARENA + 0x640 };

	made_slots_put(made, DATA + 0x100, ARENA);
	made_slots_put(made, ARENA + (is_new ? 40 : 32), 16);
	made_slots_put(made, ARENA + (is_new ? 48 : 40), 1);
	for (size_t i = 0; i < G_N_ELEMENTS(bitmaps); i++) {
		made_slots_put(made, ARENA + (is_new ? 104 : 80) + 8 * i, bitmaps[i]);
		made_slots_put(made, bitmaps[i], 1);
	}
	made_slots_put(made, bitmaps[0] + 384, 0xff00);
	made_slots_put(made, bitmaps[3] + 128, 1 << 9);
	made_slots_put(made, ARENA + 7 * SLICE + 8, ARENA);
	made_slots_put(made, ARENA + 7 * SLICE + 16, 7 | 1ULL << 32);
	made_slots_put(made, ARENA + 7 * SLICE + 24, 7);
}

static void lay_out_map(struct made_slots *made)
{
	put_queues(made, HEAP + 1264, 32);
	made_slots_put(made, DATA + 0x108, MAP);
	made_slots_put(made, MAP, MAP + 0x200000);
	made_slots_put(made, MAP + (ARENA >> 29) * 8, LEAF);
	put_slice_arena(made);

	made->record = put_mapped_page(made, (struct made_page){ 1, 1, 128, 32, 8, 6 });
	made->own_list = made->record + 24;
	made->other_list = made->record + 32;
	made_slots_add_small(made, ARENA + SLICE + 128);
	put_mapped_page(made, (struct made_page){ 2, 5, 128, 4 * SLICE, 1, 1 });
	made->large_block = ARENA + 2 * SLICE + 128;
	made_slots_add_block(made, made->large_block, 4 * SLICE);
	made->returnable = ARENA + 9 * SLICE;
}

void made_mimalloc_lay_out(struct made_slots *made)
{
	bool has_map = made->version >= MADE_MIMALLOC_3_1;

	made_memory_add(made->memory, ARENA, 8 * SLICE, NULL);
	if (has_map)
		made_slots_add_region(made, (struct span){ LEAF, MAP + 0x210000 }, 0x19000);
	made_memory_add(made->memory, DATA, 0x2000, "/lib/libmimalloc.so");
	if (has_map)
		lay_out_map(made);
	else
		lay_out_segment(made);
	made_slots_put(made, made->own_list, made->small_slots + 96);
	made_slots_put(made, made->other_list, made->small_slots + 32);
}
