/* Edits to a heap of mimalloc. */
#include "support/fuzz.h"
#include "support/slot_edits.h"

bool fuzz_one(const uint8_t *data, size_t size)
{
	return slot_edits_try(MADE_MIMALLOC_2_0, MADE_SLOTS_VERSIONS, data, size);
}

void fuzz_seeds(void)
{
	slot_edits_seed(MADE_MIMALLOC_2_0, MADE_SLOTS_VERSIONS);
}
