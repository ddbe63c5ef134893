/* base/quota.h: an amount of memory that several threads draw on before they allocate. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct quota {
	_Atomic uint64_t limit_bytes;
	_Atomic uint64_t used_bytes;
};

/* What one owner has drawn. It belongs to one thread at a time. */
struct claim {
	struct quota *quota; /* or NULL for no limit */
	uint64_t bytes;
	bool is_optional; /* it leaves the last quarter of the quota to those that are not */
	bool was_refused; /* at any time since it was last released */

	/* Releases some other claim, or returns false if there is none to release. May be NULL. */
	bool (*make_room)(void *context);
	void *context;
};

bool claim_grow(struct claim *claim, uint64_t bytes);
void claim_shrink(struct claim *claim, uint64_t bytes);
void claim_release(struct claim *claim); /* it can be used again */

/* An empty claim on the same terms. */
struct claim claim_like(const struct claim *other);

/* How much of a quota optional claims may fill. */
static inline uint64_t quota_optional_bytes(uint64_t limit_bytes)
{
	return limit_bytes - limit_bytes / 4;
}
