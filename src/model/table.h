/* model/table.h: a hash table that never rehashes more than a few thousand entries at once, and
 * can be walked in steps while it changes.
 *
 * The top bits of a key's hash choose a shard, and a shard that is too big splits in two. Shards
 * stay 60 to 75% full while they grow. An entry starts with its 64-bit key, which is never 0.
 * Entries move: a pointer to one is good until the next insertion or removal. */
#pragma once
#include <stddef.h>
#include <string.h>

#include "model/budget.h"

struct shard {
	char *slots;
	uint32_t capacity;
	uint32_t count;
	uint32_t depth; /* how many top bits its hashes share */
};

struct table {
	struct shard **directory; /* 2^depth of them; NULL until the first insertion */
	uint32_t depth;
	uint32_t entry_bytes;
	uint64_t count;
	struct memory_budget *budget;
};

/* Start at zero. */
struct table_cursor {
	uint64_t hash;
	bool done;
};

void table_init(struct table *table, size_t entry_bytes, struct memory_budget *budget);
void table_clear(struct table *table); /* leaves it empty and usable */

/* The entry with this key. If `added`, it is new and only its key is set. */
void *table_insert(struct table *table, uint64_t key, bool *added);
/* Whether inserting this key would need memory that the budget does not have. */
bool table_refuses(const struct table *table, uint64_t key);
void table_remove(struct table *table, void *entry);

/* Visits one shard, and removes the entries for which `keep` returns false. `keep` does not
 * otherwise change this table. A whole walk meets once each key that is there throughout, and no
 * key twice. Returns the number visited. */
size_t table_walk(struct table *table, struct table_cursor *cursor,
		  bool (*keep)(void *entry, void *context), void *context);

static inline uint64_t table_hash(uint64_t key)
{
	key *= 0x9e3779b97f4a7c15;
	key = (key ^ key >> 32) * 0xd6e8feb86659fd93;
	return key ^ key >> 32;
}

static inline uint64_t table_key(const void *entry)
{
	uint64_t key;
	memcpy(&key, entry, sizeof(key));
	return key;
}

static inline struct shard *table_shard(const struct table *table, uint64_t hash)
{
	return table->directory[hash >> 1 >> (63 - table->depth)];
}

static inline size_t shard_home(const struct shard *shard, uint64_t hash)
{
	return (hash & UINT32_MAX) * shard->capacity >> 32;
}

/* The slot that holds the key, or the empty one where it would go. */
static inline char *shard_probe(const struct shard *shard, size_t entry_bytes, uint64_t key)
{
	char *end = shard->slots + shard->capacity * entry_bytes;
	char *slot = shard->slots + shard_home(shard, table_hash(key)) * entry_bytes;

	while (table_key(slot) != key && table_key(slot) != 0) {
		slot += entry_bytes;
		if (slot == end)
			slot = shard->slots;
	}
	return slot;
}

static inline void *table_find(const struct table *table, uint64_t key)
{
	if (table->count == 0)
		return NULL;
	char *slot = shard_probe(table_shard(table, table_hash(key)), table->entry_bytes, key);
	return table_key(slot) ? slot : NULL;
}
