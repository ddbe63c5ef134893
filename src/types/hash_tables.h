/* types/hash_tables.h: the buckets and nodes of std::unordered_map, std::unordered_set and their
 * multi- forms. All nodes are on one list, and a bucket points to the node before its own. */
#pragma once
#include "types/container_search.h"

enum {
	HASH_BUCKETS,
	HASH_BUCKET_COUNT,
	HASH_FIRST,
	HASH_COUNT,
	HASH_MAX_LOAD,
	HASH_NEXT_RESIZE,
	HASH_OWNER_WORDS
};

static inline float hash_max_load(const uint64_t *words)
{
	float load;

	memcpy(&load, &words[HASH_MAX_LOAD], sizeof(load));
	return load;
}

static inline bool may_be_hash_table(const uint64_t *words)
{
	return words[HASH_BUCKET_COUNT] > 1 && hash_max_load(words) >= 0.01F &&
	       hash_max_load(words) <= 1000 && !words[HASH_FIRST] == !words[HASH_COUNT] &&
	       words[HASH_COUNT] <= MOST_BLOCKS;
}

/* Types the buckets, and the nodes that they point to. */
void hash_table_propose(struct container_search *search, const struct owner *owner);

/* Once all blocks have their notes, types the other nodes. */
void hash_table_type_nodes(struct container_search *search);
