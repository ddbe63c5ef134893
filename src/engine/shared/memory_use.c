#include "engine/shared/memory_use.h"

#include <errno.h>

#include "symbols/names.h"

void memory_use_init(struct memory_use *use, uint64_t max_memory_bytes, bool is_sampled,
		     struct drain_mailbox *drain)
{
	use->shares = memory_shares_of(max_memory_bytes, is_sampled);
	use->drain = drain;
	use->symbols.quota.limit_bytes = use->shares.symbol_bytes;
	use->kept_copies.limit_bytes = use->shares.kept_copy_bytes;
}

void memory_use_charge(struct memory_use *use, int64_t bytes)
{
	drain_post(use->drain, (struct drain_message){ DRAIN_CHARGE, .bytes = bytes });
}

static uint64_t profiles_used_now(struct memory_use *use)
{
	drain_ask(use->drain, (struct drain_message){ DRAIN_CHARGE, .bytes = 0 });
	return use->profiles_used_bytes;
}

int memory_use_admit(struct memory_use *use, bool is_descendant, struct error *err)
{
	uint64_t most_bytes = use->shares.profile_bytes;
	if (is_descendant)
		most_bytes -= most_bytes / 4;

	/* Asking the drain would delay a child's probes, so an old count will do if it is low. */
	if (use->profiles_used_bytes < most_bytes || profiles_used_now(use) < most_bytes)
		return 0;
	return error_set(err, -ENOBUFS,
			 "heapwatch has no memory left for another process; " RAISE_MEMORY_CAP);
}

void memory_use_begin_naming(struct memory_use *use)
{
	uint64_t used_bytes = profiles_used_now(use) + memory_use_of_looks(use);
	uint64_t unused_bytes =
		use->shares.profile_bytes - MIN(used_bytes, use->shares.profile_bytes);

	/* Histories and copies of stacks are small while the profiles are. */
	names_set_memory_limit(&use->symbols, use->shares.symbol_bytes + unused_bytes / 2 * 3);
}

void memory_use_end_naming(struct memory_use *use)
{
	names_set_memory_limit(&use->symbols, use->shares.symbol_bytes);
}

uint64_t memory_use_spare_bytes(struct memory_use *use)
{
	uint64_t used_bytes = profiles_used_now(use) + use->symbols.quota.used_bytes;

	return use->shares.working_bytes - MIN(used_bytes, use->shares.working_bytes);
}

uint64_t memory_use_begin_look(struct memory_use *use, uint64_t likely_bytes)
{
	uint64_t spare_bytes = memory_use_spare_bytes(use);
	uint64_t most_bytes = (spare_bytes - MIN(use->waiting_bytes, spare_bytes)) / 3 * 2;

	use->look_bytes = MIN(likely_bytes, most_bytes);
	return most_bytes;
}

void memory_use_end_look(struct memory_use *use)
{
	use->look_bytes = 0;
}

struct scan_memory memory_use_for_scan(struct memory_use *use, bool others_may_follow)
{
	uint64_t spare_bytes = memory_use_spare_bytes(use);
	uint64_t looks_bytes = memory_use_of_looks(use);
	uint64_t scan_bytes = spare_bytes - MIN(looks_bytes, spare_bytes);
	uint64_t reserved_bytes = others_may_follow ? spare_bytes / 2 : 0;

	return (struct scan_memory){ scan_bytes, scan_bytes - MIN(reserved_bytes, scan_bytes) };
}
