#include "support/made_slots.h"

#define HEAP 0x80000000ULL
#define METADATA 0x7f0000000000ULL
#define LEAF (METADATA + 0x10000)
#define DATA 0x7f0010000000ULL
#define ZEROED (DATA + 0x2000)
#define ROOT (ZEROED + 0x90000)
#define SPAN_PAGE 0x2000ULL
#define SMALL_CLASS 3

static const uint64_t sizes[] = { 0, 8, 16, 32, 4096, 256 << 10 };

static uint64_t pair(uint64_t first, uint64_t second)
{
	return first | second << 32;
}

static void put_classes(struct made_slots *made, uint64_t limit)
{
	uint64_t size_array = ZEROED + 0x8404;

	for (uint64_t i = 1; i < G_N_ELEMENTS(sizes); i += 2) {
		bool is_last = i + 1 == G_N_ELEMENTS(sizes);

		made_slots_put(made, size_array - 4 * limit + 4 * i, pair(2, 2));
		made_slots_put(made, size_array + 4 * i,
			       pair(sizes[i], is_last ? 0 : sizes[i + 1]));
	}
	for (uint64_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		uint64_t list = ZEROED + 1216 * i;

		made_slots_put(made, size_array + 4 * limit + 4 + 8 * i,
			       (sizes[i] + SPAN_PAGE - 1) / SPAN_PAGE);
		made_slots_put(made, list + 8, i);
		for (uint64_t ring = list + 16; ring <= list + 64; ring += 48) {
			made_slots_put(made, ring + 16, ring);
			made_slots_put(made, ring + 24, ring);
		}
	}
}

/* Returns its record. */
static uint64_t put_span(struct made_slots *made, uint64_t first, uint64_t pages, uint64_t bits)
{
	uint64_t record = METADATA + 48 * first, page = HEAP / SPAN_PAGE + first;

	made_slots_put(made, record, page);
	made_slots_put(made, record + 8, pages);
	made_slots_put(made, record + 32, 0);
	made_slots_put(made, record + 40, bits);
	made_slots_put(made, LEAF + page % (1 << 18) * 8, record);
	made_slots_put(made, LEAF + (page + pages - 1) % (1 << 18) * 8, record);
	return record;
}

static void put_thread_caches(struct made_slots *made, uint64_t limit)
{
	uint64_t caches[] = { METADATA + 0x4000, METADATA + 0x6000 };
	uint64_t links = 32 * limit + (limit == 96 ? 48 : 32);

	made_slots_put(made, DATA + 0x100, caches[0]);
	for (size_t i = 0; i < G_N_ELEMENTS(caches); i++) {
		for (uint64_t j = 1; j < G_N_ELEMENTS(sizes); j++)
			made_slots_put(made, caches[i] + 32 * j + 24, sizes[j]);
		if (limit == 96)
			made_slots_put(made, caches[i] + 32 * limit + 32, 1 + i);
		made_slots_put(made, caches[i] + links + 8 * i, caches[1 - i]);
	}
	made->other_list = caches[1] + 32ULL * SMALL_CLASS;
	made_slots_put(made, made->other_list, HEAP + 32);
	made_slots_put(made, made->other_list + 8, 1);
}

static void put_small_span(struct made_slots *made)
{
	made->record = put_span(made, 0, 1, 254 | SMALL_CLASS << 16);
	made->own_list = made->record + 32;
	made_slots_put(made, made->own_list, HEAP + 96);
	made_slots_add_small(made, HEAP);
	for (uint64_t slot = 10; slot < 256; slot++)
		made_slots_add_block(made, HEAP + slot * 32, 32);

	made->central_list = ZEROED + 1216ULL * SMALL_CLASS;
	made_slots_put(made, made->central_list + 80, made->record);
	made_slots_put(made, made->central_list + 128, HEAP + 256);
	made_slots_put(made, made->central_list + 1152, 1);
	made_slots_put(made, HEAP + 256, HEAP + 288);
	made_slots_put(made, HEAP + 288, 0);
}

void made_tcmalloc_lay_out(struct made_slots *made)
{
	uint64_t limit = made->version == MADE_TCMALLOC_2_7 ? 96 : 128;

	made_memory_add(made->memory, HEAP, 0x10000, NULL);
	made_slots_add_region(made, (struct span){ METADATA, LEAF + 0x200000 }, 0x11000);
	made_memory_add(made->memory, DATA, ZEROED - DATA, "/lib/libtcmalloc.so");
	made_slots_add_region(made, (struct span){ ZEROED, ROOT + 0x100000 }, 0x91000);
	put_classes(made, limit);
	made_slots_put(made, ROOT - 0x80000, 0x8080808080808080);
	made_slots_put(made, ROOT - 8, 0x8080808080808080);
	made_slots_put(made, ROOT + (HEAP >> 31) * 8, LEAF);

	put_small_span(made);
	put_thread_caches(made, limit);
	made->large_block = HEAP + SPAN_PAGE;
	made_slots_add_block(made, made->large_block, 40 * SPAN_PAGE);
	put_span(made, 1, 40, 0);
	made->returnable = HEAP + 41 * SPAN_PAGE;
	put_span(made, 41, 7, 1 << 24);
	put_span(made, 48, 9, 2 << 24);

	/* A full span, which is on the other ring. */
	uint64_t full = put_span(made, 57, 1, 2 | 4 << 16);
	made_slots_put(made, ZEROED + 1216ULL * 4 + 32, full);
	made_slots_add_block(made, HEAP + 57 * SPAN_PAGE, 4096);
	made_slots_add_block(made, HEAP + 57 * SPAN_PAGE + 4096, 4096);
}
