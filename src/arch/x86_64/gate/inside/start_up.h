/* Python's start-up sets its allocators again if PYTHONMALLOC or -X dev asks for any, which takes
 * the wrappers out. That of arenas stays, and the first object needs an arena. */
#pragma once
#include "gate/inside/tables.h"

static bool has_seen_an_object(void)
{
	for (unsigned group = GATE_FIRST_OBJECT_GROUP; group < GATE_COUNTER_GROUPS; group++) {
		if (tables()->used_groups[group])
			return true;
	}
	return false;
}

static void wrap_table(const struct gate_wrapping *wrapping, volatile uint64_t *table)
{
	const uint64_t hook_bytes = (2 + GATE_WRAPPED_ARENA) * sizeof(uint64_t);
	uint64_t context = table[0];

	/* The debug hooks keep the table that they replaced a word into their context. */
	if (context >= wrapping->data_start && context < wrapping->data_end &&
	    wrapping->data_end - context >= hook_bytes && context % sizeof(uint64_t) == 0)
		table = (uint64_t *)context + 1;
	for (unsigned i = 0; i < GATE_WRAPPED_ARENA; i++) {
		if (table[1 + i] != wrapping->originals[i])
			return;
	}
	for (unsigned i = 0; i < GATE_WRAPPED_ARENA; i++)
		__sync_bool_compare_and_swap(&table[1 + i], wrapping->originals[i],
					     wrapping->wrappers[i]);
}

/* Any later, frees may have been missed, which is for heapwatch to find and to report. */
static void wrap_after_start_up(void)
{
	const struct gate_wrapping *wrapping =
		(const struct gate_wrapping *)((uintptr_t)&gate_header + gate_header.wrapping);

	if (!tables()->settings.sample_bytes || has_seen_an_object())
		return;
	for (unsigned i = 0; i < GATE_WRAPPED_TABLES; i++)
		wrap_table(wrapping, (uint64_t *)wrapping->tables[i]);
}
