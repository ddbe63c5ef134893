/* profile/mapping_rows.h: a survey's rows of mappings, and their verdicts.
 *
 * Address space is known to the byte and the moment, so the verdict is on that, less the older
 * mappings that went. Resident pages are only read now and then, and say how much of it is memory.
 */
#pragma once
#include "profile/mapped_account.h"
#include "profile/verdict.h"

struct mapping_rows;

/* How fast the kernel's own counts rise, in bytes an hour; 0 if they are not known. */
struct memory_slopes {
	double private_per_hour; /* anonymous memory, less the tracked heap */
	double shared_per_hour;
};

/* Appends struct mapping_stats to `out`. `outflows` are struct outflow. They, and each account
 * that is added, must not have changed after the window's time. */
struct mapping_rows *mapping_rows_new(GArray *out, struct trend_window window,
				      const GArray *outflows, struct memory_slopes slopes);
void mapping_rows_free(struct mapping_rows *rows); /* accepts NULL */

/* `left` is what processes that have ended had. */
void mapping_rows_add(struct mapping_rows *rows, uint32_t node, enum stack_end end,
		      const struct mapped_account *mapped, struct range_count left);

/* Once all are added, since stacks share what went. */
void mapping_rows_settle(struct mapping_rows *rows);
