/* look/kinds.h: counts a look's blocks by kind, which is the evidence for verdicts after an attach.
 */
#pragma once
#include "heap/block_table.h"
#include "leaks/graph.h"
#include "profile/kind_tally.h"
#include "snapshot/look.h"

/* Which words outside the heap pointed to which blocks, at one look. It may err towards yes. */
struct root_marks {
	uint64_t time_ns; /* of the list of tracked blocks */
	GBytes *bits;	  /* or NULL */
};

void root_marks_clear(struct root_marks *marks);

/* Start with the marks of the look before, if any, and no count. A look that has holders and
 * tracked blocks replaces the marks, and leaves a finished count. */
struct look_kinds {
	struct root_marks marks;
	struct kind_count *count;
};

/* Renews the marks, and returns two bits for each block: whether a root without a mark points to
 * it, and whether one with a mark does. It comes before holders use up the roots. Release it with
 * g_free. */
uint8_t *look_kinds_age_pointers(struct look_kinds *kinds, const struct graph *graph,
				 const struct block_table *table);

/* `holding_of` has an index in the look's holdings for each block, or NOT_JOINED. */
void look_kinds_count(struct look_kinds *kinds, const struct look *look,
		      const struct block_table *table, const uint32_t *holding_of,
		      const struct block_list *tracked, const uint8_t *pointer_ages);
