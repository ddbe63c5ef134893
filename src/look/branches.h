/* look/branches.h: sums a dominator tree of blocks up into a look's tree of types. */
#pragma once
#include "heap/block_table.h"
#include "look/dominators.h"
#include "snapshot/look.h"

/* Each block's type is a row of the look, as its element of `holder_of` is. It uses the tree up. */
void branches_add(struct look *look, struct dominator_tree *tree, const struct block_table *table,
		  const uint16_t *holder_of);
