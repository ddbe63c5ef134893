/* base/allowance.h: memory that several profiles share. Past its limit they take no new blocks or
 * stacks, and count them as dropped. Unlike a quota, it is charged after allocating and may be
 * overdrawn, and only the drain touches it, so events pay for no atomic operation. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct allowance {
	uint64_t limit_bytes;
	uint64_t used_bytes;
};

static inline bool allowance_is_spent(const struct allowance *allowance)
{
	return allowance->used_bytes >= allowance->limit_bytes;
}
