/* walkers/tcmalloc/tables.h: the static tables of gperftools 2.7 to 2.18, found by their shape. */
#pragma once
#include "memory/memory_view.h"

#define MOST_CLASSES 128
#define TRANSFER_SLOTS 64

enum span_place {
	SPAN_IN_USE,
	SPAN_FREE,
	SPAN_RETURNED,
};

/* tcmalloc's record of a span of its pages, which are larger than the kernel's. */
struct span_record {
	uint64_t first_page;
	uint64_t pages;
	uint64_t next;
	uint64_t previous;
	uint64_t free_list;
	uint16_t used;
	uint8_t size_class; /* 0 if the span is one block, or free */
	uint8_t place : 2;
};

/* There is one for each size class. */
struct central_list {
	uint32_t lock;
	uint64_t size_class;
	struct span_record rings[2]; /* the heads of its full spans, and of its others */
	uint64_t span_count;
	uint64_t free_count;
	struct {
		uint64_t head, tail;
	} transfers[TRANSFER_SLOTS];
	uint32_t used_transfers;
	uint8_t rest[60];
};

struct tcmalloc_tables {
	struct span data; /* the variables among which they are */
	uint64_t central_lists;

	unsigned class_count;
	unsigned class_limit; /* the length of arrays by class */
	uint32_t batch_lengths[MOST_CLASSES];
	uint32_t slot_bytes[MOST_CLASSES];
	uint64_t span_pages[MOST_CLASSES];
	unsigned page_bits;

	struct span class_cache; /* of recent pages' classes */
	struct span map_root;
	unsigned leaf_bits;
};

/* struct tcmalloc_tables, for each copy of the allocator that is in use. */
GArray *tcmalloc_tables_find(struct memory_view *memory);
