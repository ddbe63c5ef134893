/* walkers/glibc/boundary.h: finds where a chunk starts, when no chunk before it says so. */
#pragma once
#include "walkers/glibc/survey.h"

struct glibc_boundary_search {
	struct memory_view *memory;
	int64_t far_reads_left; /* memory can be made so that every word invites one */
};

struct glibc_boundary_search glibc_boundary_search_of(struct memory_view *memory);

/* Whether a main arena's chunks may start at this address, in memory that was new to it. */
bool glibc_boundary_starts_heap(struct glibc_boundary_search *search, const struct glibc_heap *heap,
				uint64_t chunk);

/* Whether chunks start early in this memory, or else, if some is swapped out, go on anywhere. */
bool glibc_boundary_finds_chunks(struct glibc_boundary_search *search,
				 const struct glibc_heap *heap);

/* Each of these gives a chunk at or after `start`, or else the heap's end. */

/* The next that glibc_boundary_starts_heap accepts. */
uint64_t glibc_boundary_after_gap(struct glibc_boundary_search *search,
				  const struct glibc_heap *heap, uint64_t start);

/* The next sure one, after a header that made no sense. */
uint64_t glibc_boundary_after_damage(struct glibc_boundary_search *search,
				     const struct glibc_heap *heap, uint64_t start);
