/* profile/mapped_account.h: the running figures of one stack's mappings. */
#pragma once
#include "profile/account.h"

struct range_count {
	int64_t count;
	int64_t bytes;
	int64_t resident_bytes;
	int64_t unread_bytes; /* in ranges whose pages have not been counted yet */
};

static inline void range_count_add(struct range_count *sum, struct range_count more)
{
	sum->count += more.count;
	sum->bytes += more.bytes;
	sum->resident_bytes += more.resident_bytes;
	sum->unread_bytes += more.unread_bytes;
}

/* All zeros is a stack that has mapped nothing. */
struct mapped_account {
	struct account space; /* its blocks are ranges: allocs less frees is their number */
	struct series resident;
	int64_t unread_bytes;
	uint64_t lagged_ns; /* when `resident` was last found to have missed some of the truth */
	int64_t kind_bytes[MAPPING_KINDS]; /* ever mapped */
};

static inline void mapped_account_add(struct mapped_account *sum,
				      const struct mapped_account *other)
{
	account_add(&sum->space, &other->space, 0);
	series_add(&sum->resident, &other->resident);
	sum->unread_bytes += other->unread_bytes;
	sum->lagged_ns = MAX(sum->lagged_ns, other->lagged_ns);
	for (int kind = 0; kind < MAPPING_KINDS; kind++)
		sum->kind_bytes[kind] += other->kind_bytes[kind];
}
