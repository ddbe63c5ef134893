/* report/views/cause_groups.h: decides which growing stacks are one cause. */
#pragma once
#include "report/views/cause.h"

/* Moves causes of one kind, with a row each, into `to`. It groups from the allocator outwards, so
 * the nearest common caller is the one named. */
void causes_move_grouped(GArray *to, GArray *causes, const struct process_snapshot *process,
			 struct labeler *labeler);

/* Makes one cause of the mappings of each collected heap. Which of a collector's threads and phases
 * mapped a page says nothing about why. */
void causes_join_collected_heaps(GArray *causes, struct labeler *labeler);
