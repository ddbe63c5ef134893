/* base/budget.h: memory that several profiles share. Past its limit they take no new blocks or
 * stacks, and count them as dropped. Only the drain touches it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct memory_budget {
	uint64_t limit_bytes;
	uint64_t used_bytes;
};

static inline bool budget_is_spent(const struct memory_budget *budget)
{
	return budget->used_bytes >= budget->limit_bytes;
}
