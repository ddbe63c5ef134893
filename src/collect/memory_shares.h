/* collect/memory_shares.h: how --max-memory is divided. docs/memory.md has the table. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct memory_shares {
	/* In the kernel. The counts and the ring's size are powers of two. */
	uint64_t ring_bytes; /* unless the user chose one */
	uint64_t all_rings_bytes;
	uint32_t cache_buckets; /* of the rule cache, and as many of the stack ids that were sent */
	uint32_t call_buckets;
	uint32_t deferred_frees;
	uint32_t sampled_blocks;
	uint32_t sampled_pages;

	/* What is left after those and the fixed costs, and its parts. */
	uint64_t working_bytes;
	uint64_t profile_bytes; /* processes, blocks and stacks, with their snapshots and names */
	uint64_t symbol_bytes;	/* between snapshots; see engine/shared/memory_use.h */
	uint64_t waiting_copy_bytes;
	uint64_t kept_copy_bytes;
	uint64_t log_bytes; /* events waiting for an event log */
};

struct memory_shares memory_shares_of(uint64_t max_memory_bytes, bool is_sampled);
