#include "profile/kind_history.h"

#include "base/clock.h"

#define LEAST_GAP_NS (450 * NS_PER_MS)
#define GAPS_PER_RUN 11
#define LOOKS_KEPT_AT_LIMIT 8

void kind_history_init(struct kind_history *history, struct allowance *allowance)
{
	GDestroyNotify unref = (GDestroyNotify)kind_count_unref;

	*history = (struct kind_history){ g_ptr_array_new_with_free_func(unref),
					  g_hash_table_new_full(NULL, NULL, NULL, unref),
					  .allowance = allowance };
}

void kind_history_destroy(struct kind_history *history)
{
	history->allowance->used_bytes -= history->charged_bytes;
	g_ptr_array_unref(history->counts);
	g_hash_table_unref(history->pending);
}

static uint64_t time_at(const GPtrArray *counts, guint index)
{
	return ((const struct kind_count *)counts->pdata[index])->time_ns;
}

/* One from the first eighth of the run, or else the one that leaves the smallest gap. */
static guint least_useful(const GPtrArray *counts)
{
	guint least = 1;

	if (time_at(counts, 1) < time_at(counts, counts->len - 1) / 8)
		return 0;
	for (guint i = 2; i + 1 < counts->len; i++) {
		if (time_at(counts, i + 1) - time_at(counts, i - 1) <
		    time_at(counts, least + 1) - time_at(counts, least - 1))
			least = i;
	}
	return least;
}

static void append(struct kind_history *history, struct kind_count *count, uint64_t pids_hash)
{
	GPtrArray *counts = history->counts;
	const struct allowance *allowance = history->allowance;
	guint most = allowance->used_bytes > allowance->limit_bytes / 2 ? LOOKS_KEPT_AT_LIMIT
									: MOST_KEPT_LOOKS;

	/* A process that comes or goes takes its whole heap along. */
	if (pids_hash != history->pids_hash)
		g_ptr_array_set_size(counts, 0);
	history->pids_hash = pids_hash;
	if (counts->len && count->time_ns <= time_at(counts, counts->len - 1))
		g_ptr_array_set_size(counts, (int)counts->len - 1);
	g_ptr_array_add(counts, count);
	while (counts->len > most)
		g_ptr_array_remove_index(counts, least_useful(counts));
}

static void charge(struct kind_history *history)
{
	uint64_t bytes = 0;
	GHashTableIter each;

	FOR_EACH_POINTER(const struct kind_count, count, history->counts)
		bytes += kind_count_bytes(count);
	g_hash_table_iter_init(&each, history->pending);
	for (void *count; g_hash_table_iter_next(&each, NULL, &count);)
		bytes += kind_count_bytes(count);
	history->allowance->used_bytes += bytes - history->charged_bytes;
	history->charged_bytes = bytes;
}

void kind_history_add(struct kind_history *history, uint32_t pid, struct kind_count *count,
		      const GArray *running)
{
	g_autoptr(GPtrArray) parts = g_ptr_array_new();
	g_autoptr(GHashTable) before = history->pending;
	uint64_t pids_hash = 0;

	g_hash_table_insert(before, GUINT_TO_POINTER(pid), count);
	history->pending =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)kind_count_unref);
	FOR_EACH(const uint32_t, each, running) {
		struct kind_count *part = g_hash_table_lookup(before, GUINT_TO_POINTER(*each));
		if (!part)
			continue;
		g_hash_table_insert(history->pending, GUINT_TO_POINTER(*each),
				    kind_count_ref(part));
		g_ptr_array_add(parts, part);
		pids_hash += table_hash(*each);
	}
	if (parts->len && parts->len == running->len) {
		append(history,
		       parts->len == 1 ? kind_count_ref(parts->pdata[0]) : kind_count_sum(parts),
		       pids_hash);
		g_hash_table_remove_all(history->pending);
	}
	charge(history);
}

uint64_t look_gap_within_ns(uint64_t elapsed_ns, uint64_t longest_ns)
{
	uint64_t gap_ns = MIN(longest_ns, MAX(LEAST_GAP_NS, elapsed_ns / GAPS_PER_RUN));
	return gap_ns - table_hash(elapsed_ns) % (gap_ns / 3 + 1);
}
