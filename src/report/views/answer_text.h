/* report/views/answer_text.h: an answer as styled sentences, each the caller's to free. Where they
 * take a listing of the same process, they give the numbers of its rows; it may be NULL. The first
 * sentence of all is resident_line, in report/text/resident_text.h. */
#pragma once
#include "report/views/answer.h"
#include "report/views/listing.h"

/* "#1 add_audit, orders.cc:18" */
char *cause_name(const struct answer *answer, const struct cause *cause,
		 const struct listing *listing);
char *stack_name(const struct answer *answer, const struct stack_stats *stack,
		 const struct listing *listing);

/* What grows, with its share and holder; or that nothing does, or why that cannot be said. It names
 * as many causes as fit in `width`, and at least one. */
char *answer_headline(const struct answer *answer, const struct listing *listing, int width);

/* False for a single look, of which the headline can only say that it cannot tell. */
bool answer_has_headline(const struct answer *answer);

/* Adds what follows the headline: growth that it leaves out, and stacks that have no verdict. */
void answer_add_details(GPtrArray *sentences, const struct answer *answer,
			const struct listing *listing, int width);

/* Why a stack has no verdict, as a clause: "it rises, but unevenly". */
const char *doubt_phrase(enum doubt doubt);
