/* look/peeks.h: the blocks of each type whose start --peek shows. */
#pragma once
#include "types/typer.h"

/* The latest few at which the type's bytes doubled, so they are blocks that weigh something. */
struct peek_samples {
	uint64_t bytes;
	struct span blocks[G_N_ELEMENTS(((struct type_stats *)NULL)->peeks)];
};

void peeks_sample(struct peek_samples *samples, struct span block);

/* Fills the type's free places. */
void peeks_read(struct look *look, uint32_t type, const struct peek_samples *samples,
		const struct typer *typer);

/* For all types, each from its largest holding, under whose row they are shown. Each block's type
 * is a row of the look, as its element of `holding_of` is. */
void peeks_add(struct look *look, const struct block_table *table, const uint32_t *holding_of,
	       const struct typer *typer);
