/* look/tally.h: from counts of blocks to a look's rows of types, holders and holdings. */
#pragma once
#include "types/typer.h"

struct amount {
	int64_t blocks;
	int64_t bytes;
};

static inline void amount_add_block(struct amount *amount, uint64_t bytes)
{
	amount->blocks++;
	amount->bytes += (int64_t)bytes;
}

/* The indexes, as uint32_t, of the amounts that have any blocks, the most bytes first. */
GArray *amounts_rank(const struct amount *amounts, size_t count);

/* Both arrays have MOST_TYPES elements, by the typer's numbers. The result is each one's row. */
uint16_t *tally_types(struct look *look, const struct typer *typer, const struct amount *amounts);

/* One for each type, in a look with no holders. */
void tally_holdings_of_types(struct look *look);

/* Also the types' unreachable figures, if the look is judged. `holder_of` has a row for each block,
 * and each block's type is a row too. `holding_of` gets a row for each block, unless it is NULL. */
void tally_holdings(struct look *look, const struct memory_view *memory,
		    const struct block_table *table, const uint16_t *holder_of,
		    uint32_t *holding_of);

/* The row into which holders are folded. It is added if need be. */
uint32_t tally_other_holders(struct look *look);
