#include "snapshot/history.h"

#include "snapshot/moments.h"

struct history {
	GMutex lock;
	uint64_t max_memory_bytes;
	GArray *moments;
	GPtrArray *snapshots; /* one for each moment */
};

struct history *history_new(uint64_t max_memory_bytes)
{
	return NEW(struct history, .max_memory_bytes = max_memory_bytes,
		   .moments = ARRAY_OF(struct moment),
		   .snapshots = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref));
}

void history_free(struct history *history)
{
	g_array_unref(history->moments);
	g_ptr_array_unref(history->snapshots);
	g_free(history);
}

void history_add(struct history *history, const struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	moments_add(history->moments, snapshot);
	g_ptr_array_add(history->snapshots, snapshot_ref((struct snapshot *)snapshot));
	while (history->moments->len > moments_affordable(snapshot, history->max_memory_bytes)) {
		size_t index = moments_most_dispensable(history->moments);
		g_array_remove_index(history->moments, index);
		g_ptr_array_remove_index(history->snapshots, index);
	}
}

GPtrArray *history_before(struct history *history, const struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	GPtrArray *earlier = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);

	FOR_EACH_POINTER(struct snapshot, kept, history->snapshots) {
		if (kept->wall_time_ns < snapshot->wall_time_ns)
			g_ptr_array_add(earlier, snapshot_ref(kept));
	}
	return earlier;
}
