/* A small process with a heap of glibc, in any version's layout. Its offsets are numbers from
 * glibc's source, and share nothing with the walker's. */
#pragma once
#include "support/made_memory.h"
#include "walkers/walker.h"

/* Each is 16 pages. The thread's heaps are aligned as with glibc.malloc.hugetlb=2. */
#define MADE_GLIBC_REGION_BYTES 0x10000
#define MADE_BREAK 0x555500000000ULL
#define MADE_FIRST_HEAP 0x7f0000000000ULL
#define MADE_SECOND_HEAP 0x7f0000800000ULL
#define MADE_SCATTERED 0x7f0010000000ULL /* more of the main arena's chunks, from mmap */
#define MADE_MAPPINGS 0x7f0020000000ULL	 /* two chunks' mappings, then the threads' variables */
#define MADE_LIBRARY_DATA 0x7f0030000000ULL

struct made_glibc {
	struct memory_view *memory;
	int version; /* 28 for 2.28 */
	uint64_t main_arena;
	uint64_t other_arena;
	uint64_t tcache;       /* the main thread's */
	uint64_t mapped_count; /* its address */
	GArray *blocks;	       /* struct span, in address order */

	/* Chunks in the break's heap. */
	uint64_t cached[2]; /* in the order of their list */
	uint64_t fast[2];   /* likewise; from 2.43 they are blocks */
	uint64_t binned;    /* three pages long */
	uint64_t row[64];   /* blocks of 512 bytes, with nothing between them */

	/* What a walk told. */
	struct heap_sink sink;
	GArray *pieces[PIECE_UNREAD + 1]; /* struct span */
	GArray *areas;			  /* likewise */
	GArray *arenas;			  /* struct arena_facts */
	struct span rest;		  /* of the latest area */
};

struct made_glibc *made_glibc_new(int version);
void made_glibc_free(struct made_glibc *made);
DEFINE_AUTO(struct made_glibc, made_glibc_free)

static inline uint64_t *made_glibc_words(struct made_glibc *made, uint64_t address)
{
	return made_memory_at(made->memory, address);
}

/* Makes the block the first of a bin, and counts it. Returns the one that was first. */
uint64_t made_glibc_push_cached(struct made_glibc *made, uint64_t tcache, uint64_t block,
				uint64_t bin);

/* Makes the process a running one, with this page swapped out. */
void made_glibc_swap_out(struct made_glibc *made, uint64_t page);

/* Aborts if a piece is not as walkers/walker.h promises. */
bool made_glibc_walk(struct made_glibc *made);
