#include "collect/memory_shares.h"

#include <glib.h>

#include "heapwatch/faults.h"
#include "heapwatch/pending.h"
#include "heapwatch/records.h"
#include "heapwatch/rule_cache.h"
#include "heapwatch/target.h"

/* The programs, the tables that do not shrink, and an idle heapwatch's heap and stacks. */
#define FIXED_BYTES (6ULL << 20)
/* A cap under 16M cannot hold the fixed costs, and then bounds only the rest. */
#define LEAST_WORKING_BYTES (6ULL << 20)

#define LEAST_RING_BYTES (2ULL << 20)
#define MOST_RING_BYTES (64ULL << 20)
/* A compiler meets new code for seconds on end, and a copy that is turned away breaks a stack. */
#define MOST_WAITING_COPY_BYTES (512ULL << 20)
#define MOST_LOG_BYTES (256ULL << 20)
#define LEAST_TABLE_ENTRIES 8192
/* A bucket of each of the two caches; or a hash table's bucket and its entry. */
#define TABLE_ENTRY_BYTES 96

static uint64_t power_of_two_within(uint64_t wanted, uint64_t least, uint64_t most)
{
	return 1ULL << (g_bit_storage(CLAMP(wanted, least, most)) - 1);
}

struct memory_shares memory_shares_of(uint64_t max_memory_bytes, bool is_sampled)
{
	uint64_t kib = max_memory_bytes >> 10;
	struct memory_shares shares = {
		.ring_bytes = power_of_two_within(max_memory_bytes / 8, LEAST_RING_BYTES,
						  MOST_RING_BYTES),
		.all_rings_bytes = power_of_two_within(max_memory_bytes / 8, LEAST_RING_BYTES,
						       HW_MAX_RINGS * MOST_RING_BYTES),
		.cache_buckets =
			power_of_two_within(kib / 2, LEAST_TABLE_ENTRIES, 1 << HW_RULE_BUCKET_BITS),
		.call_buckets = power_of_two_within(kib / 16, LEAST_TABLE_ENTRIES / HW_CALL_WAYS,
						    1 << HW_CALL_BUCKET_BITS),
		.deferred_frees =
			power_of_two_within(kib / 2, LEAST_TABLE_ENTRIES, HW_MAX_DEFERRED_FREES),
		.sampled_pages = power_of_two_within(kib / 16, LEAST_TABLE_ENTRIES / 8,
						     HW_MAX_SAMPLED_PAGES),
		.sampled_blocks = is_sampled ? power_of_two_within(kib, LEAST_TABLE_ENTRIES,
								   HW_MAX_SAMPLED_BLOCKS)
					     : 1,
	};
	uint64_t entries = shares.cache_buckets + shares.call_buckets * HW_CALL_WAYS +
			   shares.deferred_frees + shares.sampled_blocks + shares.sampled_pages;
	uint64_t taken_bytes = FIXED_BYTES + shares.all_rings_bytes + entries * TABLE_ENTRY_BYTES;

	shares.working_bytes = MAX(max_memory_bytes - MIN(taken_bytes, max_memory_bytes),
				   MIN(max_memory_bytes, LEAST_WORKING_BYTES));
	shares.profile_bytes = shares.working_bytes / 2;
	shares.symbol_bytes = shares.working_bytes / 4;
	shares.waiting_copy_bytes = MIN(shares.working_bytes / 8, MOST_WAITING_COPY_BYTES);
	shares.kept_copy_bytes = shares.working_bytes / 16;
	shares.log_bytes = MIN(shares.working_bytes / 8, MOST_LOG_BYTES);
	return shares;
}
