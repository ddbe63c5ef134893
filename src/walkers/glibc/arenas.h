/* walkers/glibc/arenas.h: finds and reads struct malloc_state. */
#pragma once
#include "walkers/glibc/survey.h"

#define GLIBC_FASTBINS 10
#define GLIBC_MOST_ARENAS 16384 /* glibc makes 8 for each core */

/* NULL if no arena is there. The caller frees it with g_free. */
struct glibc_arena *glibc_arena_read(const struct memory_view *memory, uint64_t address);

/* For one that is swapped out, overwritten or cut off a core, and whose heaps can still be walked.
 * `address` is 0 if even that is unknown. `like` is another of the same library, or NULL. */
struct glibc_arena *glibc_arena_assume(uint64_t address, const struct glibc_arena *like);

/* Adds each C library's, with its settings. Call it after the other arenas were added, which tell
 * the layout if the ring is broken. */
void glibc_arenas_find_main(struct glibc_survey *survey);

/* The top chunk as it is now. It is empty if its size makes no sense. */
struct span glibc_arena_top(const struct memory_view *memory, const struct glibc_arena *arena);

/* The address of the first of the fastbins' heads. */
uint64_t glibc_arena_fastbins(const struct glibc_arena *arena);
