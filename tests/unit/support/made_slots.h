/* Small processes with a heap of tcmalloc or of mimalloc. Their offsets are numbers from the
 * allocators' sources, and share nothing with the walkers'. Only written pages are resident. */
#pragma once
#include "support/made_memory.h"
#include "walkers/walker.h"

enum made_slots_version {
	MADE_TCMALLOC_2_7,
	MADE_TCMALLOC_2_18,
	MADE_MIMALLOC_2_0,
	MADE_MIMALLOC_2_1,
	MADE_MIMALLOC_2_2,
	MADE_MIMALLOC_3_1,
	MADE_MIMALLOC_3_4,
	MADE_SLOTS_VERSIONS,
};

struct made_slots {
	struct memory_view *memory;
	enum made_slots_version version;
	GArray *words;	/* uint64_t: the address of each that was written */
	GArray *blocks; /* struct span */

	/* A page of 32-byte slots. Slot 1 is in a cache or was freed by another thread, 3 leads to
	 * 5 on the page's own list, and the others up to 7 are live. */
	uint64_t small_slots;
	uint64_t own_list; /* the addresses of the heads of those lists */
	uint64_t other_list;
	uint64_t large_block;
	uint64_t returnable;
	uint64_t record;       /* the page's */
	uint64_t central_list; /* tcmalloc's for those slots. Its one batch is slots 8 and 9. */

	/* What a walk told. */
	struct heap_sink sink;
	GArray *pieces[PIECE_UNREAD + 1]; /* struct span */
	GArray *areas;			  /* likewise */
	struct span rest;		  /* of the latest area */
	int64_t threads;
};

struct made_slots *made_slots_new(enum made_slots_version version);
void made_slots_free(struct made_slots *made);
DEFINE_AUTO(struct made_slots, made_slots_free)

/* Writes a word, if a region has its address. */
void made_slots_put(struct made_slots *made, uint64_t address, uint64_t word);

/* For mimalloc 3.4: full pages of the most slots, whose memory was never written. */
void made_mimalloc_add_untouched_pages(struct made_slots *made, uint64_t count);

/* With the walker of its allocator. Aborts unless all is as walkers/walker.h promises. */
bool made_slots_walk(struct made_slots *made);

/* For made_slots_new. */
void made_tcmalloc_lay_out(struct made_slots *made);
void made_mimalloc_lay_out(struct made_slots *made);
/* A region of which only the first part can be written, which keeps the fuzzers quick. */
void made_slots_add_region(struct made_slots *made, struct span span, size_t written_bytes);
void made_slots_add_block(struct made_slots *made, uint64_t start, uint64_t bytes);
void made_slots_add_small(struct made_slots *made, uint64_t start);
