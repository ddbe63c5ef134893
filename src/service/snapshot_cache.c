#include "service/snapshot_cache.h"

/* Processes that ended earlier are only in their files. */
#define ENDED_KEPT 8

struct board {
	GMutex lock;
	GArray *postings;
	GQueue ended;	     /* struct process_snapshot *, borrowed from postings; oldest first */
	GHashTable *endings; /* watch -> uint64_t[END_REASONS] */
};

static void clear_posting(void *data)
{
	struct posting *posting = data;
	g_free(posting->watch);
	process_snapshot_unref(posting->process);
}

static GArray *postings_new(void)
{
	GArray *postings = g_array_new(FALSE, FALSE, sizeof(struct posting));
	g_array_set_clear_func(postings, clear_posting);
	return postings;
}

static struct posting *posting_at(const GArray *postings, guint index)
{
	return &g_array_index(postings, struct posting, index);
}

static struct posting copy_of(const char *watch, struct process_snapshot *process, int64_t time_ns)
{
	return (struct posting){ g_strdup(watch), process_snapshot_ref(process), time_ns };
}

struct board *board_new(void)
{
	struct board *board = g_new0(struct board, 1);
	board->postings = postings_new();
	board->endings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return board;
}

void board_free(struct board *board)
{
	g_array_unref(board->postings);
	g_queue_clear(&board->ended);
	g_hash_table_unref(board->endings);
	g_free(board);
}

static bool answers(const struct posting *posting, const struct query *query)
{
	return (!query->watch || g_ascii_strcasecmp(posting->watch, query->watch) == 0) &&
	       (!query->pid || posting->process->pid == query->pid) &&
	       (query->with_ended || posting->process->end.reason == END_RUNNING);
}

static void replace(struct board *board, struct posting fresh)
{
	struct query same = { fresh.watch, fresh.process->pid, false };

	for (guint i = 0; i < board->postings->len; i++) {
		struct posting *posting = posting_at(board->postings, i);
		if (answers(posting, &same)) {
			clear_posting(posting);
			*posting = fresh;
			return;
		}
	}
	g_array_append_val(board->postings, fresh);
}

static void note_ending(struct board *board, const char *watch, struct process_snapshot *process)
{
	uint64_t *counts = g_hash_table_lookup(board->endings, watch);
	if (!counts) {
		counts = g_new0(uint64_t, END_REASONS);
		g_hash_table_insert(board->endings, g_strdup(watch), counts);
	}
	counts[process->end.reason]++;

	g_queue_push_tail(&board->ended, process);
	if (board->ended.length <= ENDED_KEPT)
		return;
	const struct process_snapshot *oldest = g_queue_pop_head(&board->ended);
	guint index = 0;
	while (posting_at(board->postings, index)->process != oldest)
		index++;
	g_array_remove_index(board->postings, index);
}

void board_post(struct board *board, const char *watch, const struct snapshot *snapshot)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&board->lock);

	for (guint i = 0; i < snapshot->processes->len; i++) {
		struct process_snapshot *process = snapshot->processes->pdata[i];
		replace(board, copy_of(watch, process, snapshot->wall_time_ns));
		if (process->end.reason != END_RUNNING)
			note_ending(board, watch, process);
	}
}

GArray *board_find(struct board *board, const struct query *query)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&board->lock);
	GArray *found = postings_new();

	for (guint i = 0; i < board->postings->len; i++) {
		const struct posting *posting = posting_at(board->postings, i);
		if (!answers(posting, query))
			continue;
		struct posting copy =
			copy_of(posting->watch, posting->process, posting->wall_time_ns);
		g_array_append_val(found, copy);
	}
	return found;
}

struct snapshot *board_snapshot(struct board *board, const struct query *query)
{
	g_autoptr(GArray) found = board_find(board, query);
	struct snapshot *snapshot = snapshot_new();

	snapshot->wall_time_ns = g_get_real_time() * 1000;
	for (guint i = 0; i < found->len; i++) {
		const struct posting *posting = posting_at(found, i);
		g_ptr_array_add(snapshot->processes, process_snapshot_ref(posting->process));
		if (posting->process->end.reason == END_RUNNING)
			snapshot->wall_time_ns = MIN(snapshot->wall_time_ns, posting->wall_time_ns);
	}
	return snapshot;
}

uint64_t board_ended(struct board *board, const char *watch, enum end_reason reason)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&board->lock);
	const uint64_t *counts = g_hash_table_lookup(board->endings, watch);
	return counts ? counts[reason] : 0;
}
