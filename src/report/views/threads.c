#include "base/text.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"

static const struct thread_stats *thread_at(const struct listing *listing, uint32_t index)
{
	return &g_array_index(listing->process->threads, struct thread_stats, index);
}

/* Blocks pass between threads, so a thread has no live bytes or peak to be ranked by. */
static bool by_count(const struct listing *listing)
{
	return metric_figure(listing->request.options.sort)->unit == UNIT_COUNT;
}

static char *title(const struct listing *listing, const struct row *row, int width G_GNUC_UNUSED)
{
	const struct thread_stats *thread = thread_at(listing, row->index);
	g_autofree char *name = g_strndup(thread->name, sizeof(thread->name));
	return thread->tid ? text_printable(name) : g_strdup("(other threads, which have exited)");
}

static void build(struct listing *listing)
{
	g_autoptr(GArray) ranks = ranks_new(0);

	FOR_EACH(const struct thread_stats, thread, listing->process->threads) {
		int64_t value = by_count(listing) ? thread->allocs : thread->alloc_bytes;
		ranks_add(ranks, ranks->len, value, thread->freed_bytes, 0);
	}
	ranks_sort(ranks);

	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		const struct rank *rank = rank_at(ranks, i);
		struct row row = { .key = thread_at(listing, rank->index)->tid,
				   .index = rank->index,
				   .number = i + 1,
				   .idle = !rank->by[0] && !rank->by[1] };
		g_autofree char *name = title(listing, &row, 0);
		g_autofree char *tid = g_strdup_printf("%u", (unsigned)row.key);
		if (search_matches_text(listing, name) || search_matches_text(listing, tid))
			g_array_append_val(listing->rows, row);
	}
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct process_snapshot *process = listing->process;
	const struct thread_stats *thread = thread_at(listing, row->index);

	cells_add(cells, "TID", CELL_ESSENTIAL, 0, thread->tid ? "%u" : "-", thread->tid);
	cells_add(cells, "ALLOCS", by_count(listing) ? CELL_SORTED : 0, 9, "%s",
		  amount_count(process, thread->allocs).text);
	cells_add(cells, "ALLOCATED", by_count(listing) ? 0 : CELL_SORTED, 9, "%s",
		  amount_bytes(process, thread->alloc_bytes).text);
	if (!process->is_difference)
		cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
			  amount_share(thread->alloc_bytes, process->totals.alloc_bytes).text);
	cells_add(cells, "FREED", 0, 9, "%s", amount_bytes(process, thread->freed_bytes).text);
}

const struct listing_view threads_view = {
	.noun = "threads",
	.heading = "THREAD",
	.build = build,
	.cells = cells,
	.title = title,
};
