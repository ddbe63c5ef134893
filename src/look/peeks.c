#include "look/peeks.h"

#define PEEKS G_N_ELEMENTS(((struct peek_samples *)NULL)->blocks)

void peeks_sample(struct peek_samples *samples, struct span block)
{
	uint64_t before = samples->bytes;

	samples->bytes += block.end - block.start;
	if (g_bit_storage(samples->bytes) == g_bit_storage(before))
		return;
	memmove(samples->blocks + 1, samples->blocks, (PEEKS - 1) * sizeof(block));
	samples->blocks[0] = block;
}

void peeks_read(struct look *look, uint32_t type, const struct peek_samples *samples,
		const struct typer *typer)
{
	const char **peeks = look_type(look, type)->peeks;

	for (size_t i = 0; i < PEEKS && samples->blocks[i].end; i++) {
		g_autofree char *text = peeks[i] ? NULL : typer_peek(typer, samples->blocks[i]);
		peeks[i] = peeks[i] ?: look_keep_name(look, text);
	}
}

void peeks_add(struct look *look, const struct block_table *table, const uint32_t *holding_of,
	       const struct typer *typer)
{
	g_autofree struct peek_samples *samples = g_new0(struct peek_samples, look->types->len);
	g_autofree const struct holding **largest =
		g_new0(const struct holding *, look->types->len);

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (!largest[holding->type] || holding->bytes > largest[holding->type]->bytes)
			largest[holding->type] = holding;
	}
	for (uint32_t i = 0; i < table->count; i++) {
		const struct heap_block *block = &table->blocks[i];
		if (look_holding(look, holding_of[i]) == largest[block->type])
			peeks_sample(&samples[block->type], block_span(block));
	}
	for (uint32_t type = 0; type < look->types->len; type++)
		peeks_read(look, type, &samples[type], typer);
}
