#include "model/table.h"

#include <glib.h>

#define MIN_SLOTS 8
#define SPLIT_COUNT 4096
/* Keys chosen to collide make one shard large, not the directory. */
#define MAX_DEPTH 20

void table_init(struct table *table, size_t entry_bytes, struct memory_budget *budget)
{
	*table = (struct table){ .entry_bytes = entry_bytes, .budget = budget };
}

static char *slot_at(const struct table *table, const struct shard *shard, size_t index)
{
	return shard->slots + index * table->entry_bytes;
}

static void allocate_slots(struct table *table, struct shard *shard, size_t count)
{
	shard->capacity = MAX(MIN_SLOTS, count * 5 / 3 + 1);
	shard->count = 0;
	shard->slots = g_malloc0_n(shard->capacity, table->entry_bytes);
	table->budget->used_bytes += (uint64_t)shard->capacity * table->entry_bytes;
}

static void free_slots(struct table *table, const struct shard *shard)
{
	table->budget->used_bytes -= (uint64_t)shard->capacity * table->entry_bytes;
	g_free(shard->slots);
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
	table_init(table, table->entry_bytes, table->budget);
}

/* Moves the entries of slots that were detached to wherever the directory now sends them. */
static void rehome(struct table *table, const struct shard *old)
{
	for (size_t i = 0; i < old->capacity; i++) {
		const char *entry = slot_at(table, old, i);
		uint64_t key = table_key(entry);
		if (!key)
			continue;
		struct shard *shard = table_shard(table, table_hash(key));
		memcpy(shard_probe(shard, table->entry_bytes, key), entry, table->entry_bytes);
		shard->count++;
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
	for (size_t i = 0; i < old.capacity; i++) {
		uint64_t key = table_key(slot_at(table, &old, i));
		high_count += key && table_hash(key) << old.depth >> 63;
	}

	struct shard *high = g_new(struct shard, 1);
	high->depth = ++low->depth;
	allocate_slots(table, low, old.count - high_count);
	allocate_slots(table, high, high_count);

	size_t span = directory_span(table, high);
	size_t first = (hash >> (64 - table->depth) & ~(span - 1)) | span;
	for (size_t i = first; i < first + span; i++)
		table->directory[i] = high;
	rehome(table, &old);
}

static bool is_full(const struct shard *shard)
{
	return shard->count >= (size_t)shard->capacity * 3 / 4;
}

bool table_refuses(const struct table *table, uint64_t key)
{
	return budget_is_spent(table->budget) && !table_find(table, key) &&
	       (!table->directory || is_full(table_shard(table, table_hash(key))));
}

void *table_insert(struct table *table, uint64_t key, bool *added)
{
	if (!table->directory) {
		table->directory = g_new(struct shard *, 1);
		table->directory[0] = g_new0(struct shard, 1);
		allocate_slots(table, table->directory[0], 0);
	}

	uint64_t hash = table_hash(key);
	struct shard *shard = table_shard(table, hash);
	char *slot = shard_probe(shard, table->entry_bytes, key);
	*added = table_key(slot) == 0;
	if (!*added)
		return slot;

	if (is_full(shard)) {
		if (shard->count >= SPLIT_COUNT && shard->depth < MAX_DEPTH)
			split(table, hash);
		else
			resize(table, shard);
		shard = table_shard(table, hash);
		slot = shard_probe(shard, table->entry_bytes, key);
	}
	memcpy(slot, &key, sizeof(key));
	shard->count++;
	table->count++;
	return slot;
}

static bool is_sparse(const struct shard *shard)
{
	return shard->capacity > 8 * MIN_SLOTS && shard->count < shard->capacity / 4;
}

void table_remove(struct table *table, void *entry)
{
	struct shard *shard = table_shard(table, table_hash(table_key(entry)));
	size_t entry_bytes = table->entry_bytes;
	char *end = slot_at(table, shard, shard->capacity);
	char *gap = entry;

	/* Later entries of the run move up, unless that would put them before their home. */
	for (char *next = gap + entry_bytes;; next += entry_bytes) {
		if (next == end)
			next = shard->slots;
		if (!table_key(next))
			break;
		char *home = slot_at(table, shard, shard_home(shard, table_hash(table_key(next))));
		if ((uintptr_t)(next - home) >= (uintptr_t)(next - gap)) {
			memcpy(gap, next, entry_bytes);
			gap = next;
		}
	}
	memset(gap, 0, sizeof(uint64_t));
	shard->count--;
	table->count--;
	if (is_sparse(shard))
		resize(table, shard);
}

size_t table_walk(struct table *table, struct table_cursor *cursor,
		  bool (*keep)(void *entry, void *context), void *context)
{
	if (!table->directory) {
		cursor->done = true;
		return 0;
	}

	struct shard *shard = table_shard(table, cursor->hash);
	size_t visited = shard->count;
	for (size_t i = 0; i < shard->capacity; i++) {
		char *entry = slot_at(table, shard, i);
		if (table_key(entry) && !keep(entry, context)) {
			memset(entry, 0, sizeof(uint64_t));
			shard->count--;
			table->count--;
		}
	}
	if (shard->count < visited)
		resize(table, shard);

	cursor->hash = (cursor->hash | UINT64_MAX >> shard->depth) + 1;
	cursor->done = cursor->hash == 0;
	return visited;
}
