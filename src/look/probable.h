/* look/probable.h: joins a look to the blocks that the probes saw allocated. */
#pragma once
#include "heap/block_table.h"
#include "profile/block_list.h"
#include "snapshot/look.h"

#define NOT_JOINED UINT32_MAX /* as a block's holding: it is left out */

/* The index of the tracked block among the sorted ones, or NO_BLOCK if it has gone. */
uint32_t probable_block_of(const struct block_table *blocks, const struct listed_block *tracked);

/* Sets the older figures and the probable stack of each holding. A block is older if it is not a
 * tracked one. It is taken to come from where the tracked blocks of its holding and its size do,
 * and a holding gets a stack only if that stack then explains most of its older bytes.
 *
 * The blocks are sorted, and need no index. `holding_of` has an index in the look's holdings for
 * each. `tracked` may be NULL. */
void probable_assign(struct look *look, const struct block_table *blocks,
		     const uint32_t *holding_of, const struct block_list *tracked,
		     bool tracks_every_block);

/* For a look that has no tracked blocks: gives each holding the probable stack that the holding of
 * the same type and holder had in an earlier look of the same image. */
void probable_inherit(struct look *look, const struct look *earlier);
