#include "base/table.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/param.h>

#define SMALL_GROUPS 8	   /* not worth shrinking */
#define SPLIT_COUNT 131072 /* so that the live set's shards span huge pages */
#define WALK_GROUPS 256
/* Keys chosen to collide make one shard large, not the directory. */
#define MAX_DEPTH 20

/* Shards are replaced by slightly larger ones, which would leave holes all over malloc's heap. */
#define MAPPED_BYTES (64UL << 10)
/* With 4 KiB pages. It is a multiple of any larger page, which needs huge ones less. */
#define HUGE_PAGE_BYTES (2UL << 20)

void table_init(struct table *table, size_t entry_bytes, struct allowance *allowance)
{
	*table = (struct table){ .entry_bytes = entry_bytes, .allowance = allowance };
}

static size_t capacity(const struct shard *shard)
{
	return (size_t)shard->group_count * GROUP_SLOTS;
}

static size_t shard_bytes(const struct table *table, const struct shard *shard)
{
	return shard->group_count * sizeof(struct slot_group) +
	       capacity(shard) * table->entry_bytes;
}

static uint8_t *tag_at(const struct shard *shard, size_t index)
{
	return &shard->groups[index / GROUP_SLOTS].tags[index % GROUP_SLOTS];
}

/* Recent kernels align a mapping of whole huge pages. What is never touched costs nothing. */
static size_t mapped_length(size_t bytes)
{
	return bytes < HUGE_PAGE_BYTES ? bytes : roundup(bytes, HUGE_PAGE_BYTES);
}

static void *allocate_memory(size_t bytes)
{
	if (bytes < MAPPED_BYTES)
		return g_malloc(bytes);

	void *memory = mmap(NULL, mapped_length(bytes), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		g_error("out of memory; lower --max-memory");
	/* With small pages, a third of an event's time goes on TLB misses. */
	madvise(memory, bytes & ~(HUGE_PAGE_BYTES - 1), MADV_HUGEPAGE);
	return memory;
}

static void allocate_slots(struct table *table, struct shard *shard, size_t count)
{
	shard->group_count = count * 10 / 7 / GROUP_SLOTS + 1;
	shard->count = 0;
	shard->groups = allocate_memory(shard_bytes(table, shard));
	memset(shard->groups, 0, shard->group_count * sizeof(struct slot_group));
	table->allowance->used_bytes += shard_bytes(table, shard);
}

static void free_slots(struct table *table, const struct shard *shard)
{
	size_t bytes = shard_bytes(table, shard);

	table->allowance->used_bytes -= bytes;
	if (bytes < MAPPED_BYTES)
		g_free(shard->groups);
	else
		munmap(shard->groups, mapped_length(bytes));
}

static char *claim_slot(const struct table *table, struct shard *shard, uint64_t hash)
{
	for (size_t at = shard_home(shard, hash);; at = shard_next(shard, at)) {
		struct slot_group *group = &shard->groups[at];
		uint64_t empty = group_match(group, 0);
		if (empty) {
			group->tags[match_slot(empty)] = hash_tag(hash);
			shard->count++;
			return table_slot(table, shard, at * GROUP_SLOTS + match_slot(empty));
		}
		group->overflows += group->overflows < UINT8_MAX;
	}
}

static void vacate_slot(struct table *table, struct shard *shard, uint32_t index, uint64_t hash)
{
	for (size_t at = shard_home(shard, hash); at != index / GROUP_SLOTS;
	     at = shard_next(shard, at))
		shard->groups[at].overflows -= shard->groups[at].overflows < UINT8_MAX;
	*tag_at(shard, index) = 0;
	shard->count--;
	table->count--;
}

static size_t directory_span(const struct table *table, const struct shard *shard)
{
	return (size_t)1 << (table->depth - shard->depth);
}

void table_clear(struct table *table)
{
	for (size_t i = 0; table->directory && i < (size_t)1 << table->depth;) {
		struct shard *shard = table->directory[i];
		i += directory_span(table, shard);
		free_slots(table, shard);
		g_free(shard);
	}
	g_free(table->directory);
	table_init(table, table->entry_bytes, table->allowance);
}

/* Moves the entries of slots that were detached to wherever the directory now sends them. */
static void rehome(struct table *table, const struct shard *old)
{
	for (size_t i = 0; i < capacity(old); i++) {
		if (!*tag_at(old, i))
			continue;
		const char *entry = table_slot(table, old, i);
		uint64_t hash = table_hash(table_key(entry));
		memcpy(claim_slot(table, table_shard(table, hash), hash), entry,
		       table->entry_bytes);
	}
	free_slots(table, old);
}

static void resize(struct table *table, struct shard *shard)
{
	struct shard old = *shard;
	allocate_slots(table, shard, old.count);
	rehome(table, &old);
}

static void double_directory(struct table *table)
{
	size_t length = (size_t)2 << table->depth++;
	table->directory = g_renew(struct shard *, table->directory, length);
	for (size_t i = length; i-- > 0;)
		table->directory[i] = table->directory[i / 2];
}

static void split(struct table *table, uint64_t hash)
{
	struct shard *low = table_shard(table, hash);
	struct shard old = *low;
	if (old.depth == table->depth)
		double_directory(table);

	size_t high_count = 0;
	for (size_t i = 0; i < capacity(&old); i++) {
		const char *entry = table_slot(table, &old, i);
		if (*tag_at(&old, i))
			high_count += table_hash(table_key(entry)) << old.depth >> 63;
	}

	struct shard *high = g_new(struct shard, 1);
	high->depth = ++low->depth;
	allocate_slots(table, low, old.count - high_count);
	allocate_slots(table, high, high_count);

	size_t span = directory_span(table, high);
	size_t first = (hash >> (64 - table->depth) & ~(span - 1)) | span;
	do
		table->directory[first + --span] = high;
	while (span > 0);
	rehome(table, &old);
}

static bool is_full(const struct shard *shard)
{
	return shard->count >= capacity(shard) * 5 / 6;
}

bool table_refuses(const struct table *table, uint64_t key)
{
	return allowance_is_spent(table->allowance) && !table_find(table, key) &&
	       (!table->directory || is_full(table_shard(table, table_hash(key))));
}

static void make_room(struct table *table, uint64_t hash)
{
	if (!table->directory) {
		table->directory = g_new(struct shard *, 1);
		table->directory[0] = g_new0(struct shard, 1);
		allocate_slots(table, table->directory[0], 0);
	}

	struct shard *shard = table_shard(table, hash);
	if (!is_full(shard))
		return;
	if (shard->count >= SPLIT_COUNT && shard->depth < MAX_DEPTH)
		split(table, hash);
	else
		resize(table, shard);
}

void *table_insert(struct table *table, uint64_t key, bool *added)
{
	char *slot = table_find(table, key);
	*added = !slot;
	if (slot)
		return slot;

	uint64_t hash = table_hash(key);
	make_room(table, hash);
	slot = claim_slot(table, table_shard(table, hash), hash);
	memcpy(slot, &key, sizeof(key));
	table->count++;
	return slot;
}

static void shrink_if_sparse(struct table *table, struct shard *shard)
{
	if (shard->group_count > SMALL_GROUPS && shard->count < capacity(shard) / 4)
		resize(table, shard);
}

static uint32_t index_of(const struct table *table, const struct shard *shard, const char *entry)
{
	return (uint32_t)(entry - table_slot(table, shard, 0)) / table->entry_bytes;
}

void table_remove(struct table *table, void *entry)
{
	uint64_t hash = table_hash(table_key(entry));
	struct shard *shard = table_shard(table, hash);

	vacate_slot(table, shard, index_of(table, shard, entry), hash);
	shrink_if_sparse(table, shard);
}

void *table_next(const struct table *table, const void *previous)
{
	if (table->count == 0)
		return NULL;

	uint64_t hash = previous ? table_hash(table_key(previous)) : 0;
	size_t index = previous ? index_of(table, table_shard(table, hash), previous) + 1 : 0;
	do {
		const struct shard *shard = table_shard(table, hash);
		for (; index < capacity(shard); index++) {
			if (*tag_at(shard, index))
				return table_slot(table, shard, index);
		}
		index = 0;
		hash = (hash | UINT64_MAX >> shard->depth) + 1;
	} while (hash);
	return NULL;
}

/* The last hash of the step that begins at `first`. */
static uint64_t step_end(const struct shard *shard, uint64_t first)
{
	uint64_t span = UINT64_MAX >> shard->depth;
	uint64_t steps = shard->group_count / WALK_GROUPS + 1;
	return first + MIN(span / steps, (first | span) - first);
}

size_t table_walk(struct table *table, struct table_cursor *cursor,
		  bool (*keep)(void *entry, void *context), void *context)
{
	if (!table->directory) {
		cursor->done = true;
		return 0;
	}

	struct shard *shard = table_shard(table, cursor->hash);
	uint64_t first = cursor->hash;
	uint64_t last = step_end(shard, first);
	size_t at = shard_home(shard, first);
	size_t homes = shard_home(shard, last) - at + 1;
	size_t visited = 0;

	for (size_t seen = 1; seen <= shard->group_count; seen++, at = shard_next(shard, at)) {
		for (uint32_t i = at * GROUP_SLOTS; i < (at + 1) * GROUP_SLOTS; i++) {
			if (!*tag_at(shard, i))
				continue;
			char *entry = table_slot(table, shard, i);
			uint64_t hash = table_hash(table_key(entry));
			if (hash < first || hash > last)
				continue;
			visited++;
			if (!keep(entry, context))
				vacate_slot(table, shard, i, hash);
		}
		if (seen >= homes && !shard->groups[at].overflows)
			break;
	}
	/* Any sooner, what is left would crowd into one end of the smaller shard. */
	if (last == (first | UINT64_MAX >> shard->depth))
		shrink_if_sparse(table, shard);

	cursor->hash = last + 1;
	cursor->done = cursor->hash == 0;
	return visited;
}

void table_prefetch_group(const struct table *table, uint64_t key)
{
	if (table->count == 0)
		return;
	uint64_t hash = table_hash(key);
	const struct shard *shard = table_shard(table, hash);
	__builtin_prefetch(&shard->groups[shard_home(shard, hash)]);
}

void table_prefetch_entry(const struct table *table, uint64_t key)
{
	if (table->count == 0)
		return;
	uint64_t hash = table_hash(key);
	const struct shard *shard = table_shard(table, hash);
	size_t home = shard_home(shard, hash);
	const struct slot_group *group = &shard->groups[home];
	uint64_t likely = group_match(group, hash_tag(hash)) ?: group_match(group, 0);

	if (likely) {
		const char *slot =
			table_slot(table, shard, home * GROUP_SLOTS + match_slot(likely));
		__builtin_prefetch(slot);
		__builtin_prefetch(slot + table->entry_bytes - 1);
	}
}
