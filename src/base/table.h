/* base/table.h: a hash table that never rehashes more than a few megabytes at once, and can be
 * walked in steps while it changes.
 *
 * The top bits of a key's hash choose a shard, and a shard that is too big splits in two. Shards
 * stay 70 to 83% full while they grow. Within one, slots form groups, each with a byte of hash
 * for every slot, so that a lookup reads no entry but the one it wants. The next bits choose the
 * group, so entries lie nearly in order of hash, and a rehash or a walk goes straight through.
 *
 * An entry starts with its 64-bit key. Entries move: a pointer to one is good until the next
 * insertion or removal. */
#pragma once
#include <stddef.h>
#include <string.h>

#include "base/allowance.h"

#define GROUP_SLOTS 15

struct slot_group {
	uint8_t tags[GROUP_SLOTS]; /* 0 for an empty slot */
	uint8_t overflows;	   /* entries that found it full and went on; sticks at 255 */
};

struct shard {
	struct slot_group *groups; /* followed by the slots, in one allocation */
	uint32_t group_count;
	uint32_t count;
	uint32_t depth; /* how many top bits its hashes share */
};

struct table {
	struct shard **directory; /* 2^depth of them; NULL until the first insertion */
	uint32_t depth;
	uint32_t entry_bytes;
	uint64_t count;
	struct allowance *allowance;
};

/* Start at zero. */
struct table_cursor {
	uint64_t hash;
	bool done;
};

void table_init(struct table *table, size_t entry_bytes, struct allowance *allowance);
void table_clear(struct table *table); /* leaves it empty and usable */

/* The entry with this key. If `added`, it is new and only its key is set. */
void *table_insert(struct table *table, uint64_t key, bool *added);
/* Whether inserting this key would need memory that the allowance does not have. */
bool table_refuses(const struct table *table, uint64_t key);
void table_remove(struct table *table, void *entry);

/* The entry after `previous`, or the first if that is NULL, in a table that does not change
 * meanwhile. NULL after the last. */
void *table_next(const struct table *table, const void *previous);

/* Visits a few thousand entries, and removes the entries for which `keep` returns false. `keep`
 * does not otherwise change this table. A whole walk meets once each key that is there throughout,
 * and no key twice. Returns the number visited. */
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
	return (hash << shard->depth >> 32) * shard->group_count >> 32;
}

static inline size_t shard_next(const struct shard *shard, size_t group)
{
	return group + 1 < shard->group_count ? group + 1 : 0;
}

static inline char *table_slot(const struct table *table, const struct shard *shard, size_t index)
{
	return (char *)(shard->groups + shard->group_count) + index * table->entry_bytes;
}

static inline uint8_t hash_tag(uint64_t hash)
{
	return (uint8_t)hash ?: 1;
}

/* The slots that have this tag, as bits for match_slot. */
static inline uint64_t group_match(const struct slot_group *group, uint8_t tag)
{
	typedef uint8_t bytes __attribute__((vector_size(sizeof(*group))));
	typedef uint64_t words __attribute__((vector_size(sizeof(*group))));
	bytes tags;

	memcpy(&tags, group, sizeof(tags));
	words equal = (words)(tags == tag);
	return (equal[0] & 0x0101010101010101) | (equal[1] & 0x0010101010101010);
}

static inline size_t match_slot(uint64_t matches)
{
	unsigned bit = __builtin_ctzll(matches);
	return bit / 8 + (bit & 4) * 2;
}

static inline void *table_find(const struct table *table, uint64_t key)
{
	if (table->count == 0)
		return NULL;

	uint64_t hash = table_hash(key);
	const struct shard *shard = table_shard(table, hash);
	size_t group = shard_home(shard, hash);
	for (size_t left = shard->group_count; left > 0; left--, group = shard_next(shard, group)) {
		uint64_t matches = group_match(&shard->groups[group], hash_tag(hash));
		for (; matches; matches &= matches - 1) {
			char *slot =
				table_slot(table, shard, group * GROUP_SLOTS + match_slot(matches));
			if (table_key(slot) == key)
				return slot;
		}
		if (!shard->groups[group].overflows)
			break;
	}
	return NULL;
}

/* To find or insert a key without waiting for memory, call these in turn, well ahead. */
void table_prefetch_group(const struct table *table, uint64_t key);
void table_prefetch_entry(const struct table *table, uint64_t key);
