#include "base/quota.h"

#include <stdatomic.h>

static bool draw(struct quota *quota, uint64_t bytes, uint64_t limit_bytes)
{
	uint64_t used = quota->used_bytes;

	do {
		if (used > limit_bytes - bytes)
			return false;
	} while (!atomic_compare_exchange_weak(&quota->used_bytes, &used, used + bytes));
	return true;
}

static bool draw_for(const struct claim *claim, uint64_t bytes)
{
	uint64_t limit_bytes = claim->quota->limit_bytes;
	if (claim->is_optional)
		limit_bytes = quota_optional_bytes(limit_bytes);

	/* Nobody is made to give way to what could never fit. */
	if (bytes > limit_bytes || claim->bytes > limit_bytes - bytes)
		return false;
	while (!draw(claim->quota, bytes, limit_bytes)) {
		if (!claim->make_room || !claim->make_room(claim->context))
			return false;
	}
	return true;
}

bool claim_grow(struct claim *claim, uint64_t bytes)
{
	if (claim->quota && !draw_for(claim, bytes)) {
		claim->was_refused = true;
		return false;
	}
	claim->bytes += bytes;
	return true;
}

void claim_shrink(struct claim *claim, uint64_t bytes)
{
	claim->bytes -= bytes;
	if (claim->quota)
		claim->quota->used_bytes -= bytes;
}

void claim_release(struct claim *claim)
{
	claim_shrink(claim, claim->bytes);
	claim->was_refused = false;
}

struct claim claim_like(const struct claim *other)
{
	struct claim claim = *other;

	claim.bytes = 0;
	claim.was_refused = false;
	return claim;
}
