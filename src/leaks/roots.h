/* leaks/roots.h: what a pointer that is in no block means: a root of some kind, or nothing. */
#pragma once
#include "leaks/pointees.h"

struct root_finder;

/* Adds to the graph's roots and stacks, beginning with what the kernel holds: so call it before
 * memory is read. `threads` is as in struct scan. It borrows all of them. */
struct root_finder *root_finder_new(const struct memory_view *memory, const GArray *threads,
				    const struct pointee_rules *rules, struct graph *graph);
void root_finder_free(struct root_finder *finder);
DEFINE_AUTO(struct root_finder, root_finder_free)

/* A word that is in no block, and not known to be free. Sources rise. */
struct outside_word {
	const struct map_entry *region;
	uint64_t source;
	uint64_t pointer; /* less its tag */
	uint32_t next;	  /* its block_table_from */
	bool is_weak;	  /* wherever it points */
};

void root_finder_see(struct root_finder *finder, const struct outside_word *word);

/* Adds the registers, and copies the stacks that leaks/stacks.h needs. */
void root_finder_end(struct root_finder *finder);
