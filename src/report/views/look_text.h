/* report/views/look_text.h: what the views of a look have in common. */
#pragma once
#include "report/views/listing.h"
#include "snapshot/look.h"

/* Why the process has no look, or none as deep as that, and how to get one. NULL if it has. */
const char *why_no_look(const struct process_snapshot *process, enum look_depth depth);

/* The columns GROWN and TREND, as far as the look has such figures. They are blank for NULL. */
void cells_add_growth(struct cells *cells, const struct listing *listing,
		      const struct growth *growth);

/* For a row's details. Adds nothing if growth was not measured. */
void details_add_growth(GPtrArray *lines, int width, const struct process_snapshot *process,
			const struct growth *growth);

/* A row's key, from the key of what it is under and its name, which outlives a look's indexes. */
uint64_t key_of_name(uint64_t outer_key, const char *name);
