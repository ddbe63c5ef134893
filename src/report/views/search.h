/* report/views/search.h: which rows a listing's search leaves. Without a search, everything
 * matches. */
#pragma once
#include "report/ranking.h"
#include "report/views/listing.h"
#include "snapshot/filter.h"

bool search_matches_text(const struct listing *listing, const char *text);
bool search_matches_label(const struct listing *listing, const struct label *label);

/* A stack matches if any of its frames does. The matcher is NULL if there is no search. */
struct stack_matcher *search_stacks(const struct listing *listing);
bool search_matches_stack(const struct stack_matcher *matcher, uint32_t node);

/* Adds a row for each rank whose stack matches, and frees the ranks. `row_of` gives a row's
 * `node`, `end` and `idle`. */
void search_add_stack_rows(struct listing *listing, GArray *ranks,
			   struct row (*row_of)(const struct listing *, const struct rank *));
