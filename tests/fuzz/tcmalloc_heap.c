/* Edits to a heap of tcmalloc. */
#include "support/fuzz.h"
#include "support/slot_edits.h"

bool fuzz_one(const uint8_t *data, size_t size)
{
	return slot_edits_try(MADE_TCMALLOC_2_7, MADE_MIMALLOC_2_0, data, size);
}

void fuzz_seeds(void)
{
	slot_edits_seed(MADE_TCMALLOC_2_7, MADE_MIMALLOC_2_0);
}
