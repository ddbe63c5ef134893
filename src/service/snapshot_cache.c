#include "service/snapshot_cache.h"

/* Processes that ended earlier are only in their files. */
#define ENDED_KEPT 8

struct snapshot_cache {
	GMutex lock;
	GArray *entries;
	GQueue ended;	     /* struct process_snapshot *, borrowed from entries; oldest first */
	GHashTable *endings; /* watch -> uint64_t[END_REASONS] */
};

static void clear_entry(void *data)
{
	struct cache_entry *entry = data;
	g_free(entry->watch);
	process_snapshot_unref(entry->process);
}

static GArray *entries_new(void)
{
	GArray *entries = ARRAY_OF(struct cache_entry);
	g_array_set_clear_func(entries, clear_entry);
	return entries;
}

static struct cache_entry copy_of(const char *watch, struct process_snapshot *process,
				  int64_t time_ns)
{
	return (struct cache_entry){ g_strdup(watch), process_snapshot_ref(process), time_ns };
}

struct snapshot_cache *snapshot_cache_new(void)
{
	return NEW(struct snapshot_cache, .entries = entries_new(),
		   .endings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free));
}

void snapshot_cache_free(struct snapshot_cache *cache)
{
	g_array_unref(cache->entries);
	g_queue_clear(&cache->ended);
	g_hash_table_unref(cache->endings);
	g_free(cache);
}

static bool answers(const struct cache_entry *entry, const struct query *query)
{
	return (!query->watch || g_ascii_strcasecmp(entry->watch, query->watch) == 0) &&
	       (!query->pid || entry->process->pid == query->pid) &&
	       (query->with_ended || entry->process->end.reason == END_RUNNING);
}

static void replace(struct snapshot_cache *cache, struct cache_entry fresh)
{
	struct query same = { fresh.watch, fresh.process->pid, false };

	FOR_EACH(struct cache_entry, entry, cache->entries) {
		if (answers(entry, &same)) {
			clear_entry(entry);
			*entry = fresh;
			return;
		}
	}
	g_array_append_val(cache->entries, fresh);
}

static void note_ending(struct snapshot_cache *cache, const char *watch,
			struct process_snapshot *process)
{
	uint64_t *counts = g_hash_table_lookup(cache->endings, watch);
	if (!counts) {
		counts = g_new0(uint64_t, END_REASONS);
		g_hash_table_insert(cache->endings, g_strdup(watch), counts);
	}
	counts[process->end.reason]++;

	g_queue_push_tail(&cache->ended, process);
	if (cache->ended.length <= ENDED_KEPT)
		return;
	const struct process_snapshot *oldest = g_queue_pop_head(&cache->ended);
	guint index = 0;
	while (g_array_index(cache->entries, struct cache_entry, index).process != oldest)
		index++;
	g_array_remove_index(cache->entries, index);
}

void snapshot_cache_post(struct snapshot_cache *cache, const char *watch,
			 const struct snapshot *snapshot)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&cache->lock);

	FOR_EACH_POINTER(struct process_snapshot, process, snapshot->processes) {
		replace(cache, copy_of(watch, process, snapshot->wall_time_ns));
		if (process->end.reason != END_RUNNING)
			note_ending(cache, watch, process);
	}
}

GArray *snapshot_cache_find(struct snapshot_cache *cache, const struct query *query)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&cache->lock);
	GArray *found = entries_new();

	FOR_EACH(const struct cache_entry, entry, cache->entries) {
		if (!answers(entry, query))
			continue;
		struct cache_entry copy =
			copy_of(entry->watch, entry->process, entry->wall_time_ns);
		g_array_append_val(found, copy);
	}
	return found;
}

struct snapshot *snapshot_cache_collect(struct snapshot_cache *cache, const struct query *query)
{
	g_autoptr(GArray) found = snapshot_cache_find(cache, query);
	struct snapshot *snapshot = snapshot_new();

	snapshot->wall_time_ns = g_get_real_time() * 1000;
	FOR_EACH(const struct cache_entry, entry, found) {
		g_ptr_array_add(snapshot->processes, process_snapshot_ref(entry->process));
		if (entry->process->end.reason == END_RUNNING)
			snapshot->wall_time_ns = MIN(snapshot->wall_time_ns, entry->wall_time_ns);
	}
	return snapshot;
}

uint64_t snapshot_cache_ended(struct snapshot_cache *cache, const char *watch,
			      enum end_reason reason)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&cache->lock);
	const uint64_t *counts = g_hash_table_lookup(cache->endings, watch);
	return counts ? counts[reason] : 0;
}
