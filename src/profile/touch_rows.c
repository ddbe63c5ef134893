#include "profile/touch_rows.h"

/* A row that rose by this share of the process's growth, but unevenly, is not called steady. */
#define NOTABLE_SHARE 0.1

struct touch_row {
	uint32_t node;
	enum stack_end end;
	struct touch_account account;
};

struct touch_rows {
	struct trend_window window;
	struct series older;
	GArray *named;
	struct touch_row unnamed;
};

struct touch_rows *touch_rows_begin(const struct profile *profile, struct trend_window window)
{
	return NEW(struct touch_rows, window_after(window, profile->touches.missed_ns),
		   profile->touches.older, ARRAY_OF(struct touch_row),
		   { .node = NO_NODE, .end = STACK_BROKEN });
}

void touch_rows_add(struct touch_rows *rows, const struct stack_entry *entry,
		    const struct touch_account *account, bool shows_remains)
{
	struct touch_row row = { entry->node, entry->end, *account };

	if (!shows_remains)
		row.account.left_bytes = 0;
	if (entry->state == STACK_NAMED && entry->node != NO_NODE)
		g_array_append_val(rows->named, row);
	else
		touch_account_add(&rows->unnamed.account, &row.account);
}

/* Pages from before the attach go unseen, so a stack that only takes their place rises too. It is
 * growing only as far as the process is. */
static struct trend bounded(struct judgement own, struct trend anon, double rising_per_hour,
			    double falling_per_hour)
{
	bool anon_grows = anon.verdict == VERDICT_GROWING;
	double anon_per_hour = (double)anon.bytes_per_hour;

	if (own.verdict == VERDICT_GROWING && anon_grows)
		own.per_hour *= (float)MIN(1, anon_per_hour / rising_per_hour);
	else if (own.verdict == VERDICT_GROWING)
		own.verdict =
			anon.verdict != VERDICT_UNKNOWN && falling_per_hour > rising_per_hour / 2
				? VERDICT_REPLACING
				: VERDICT_UNKNOWN;
	else if (anon_grows && own.per_hour > NOTABLE_SHARE * anon_per_hour)
		own.verdict = VERDICT_UNKNOWN;
	return trend_of(own);
}

void touch_rows_finish(struct touch_rows *rows, struct process_snapshot *process)
{
	if (!rows)
		return;
	if (rows->unnamed.account.touched_bytes)
		g_array_append_val(rows->named, rows->unnamed);

	g_autofree struct judgement *own = g_new(struct judgement, rows->named->len);
	double per_hour[VERDICT_SHRINKING + 1] = { 0 };
	struct judgement older = verdict_of_memory(&rows->older, &rows->window);
	if (older.verdict == VERDICT_SHRINKING)
		per_hour[VERDICT_SHRINKING] = older.per_hour;
	for (guint i = 0; i < rows->named->len; i++) {
		const struct touch_row *row = &g_array_index(rows->named, struct touch_row, i);
		own[i] = verdict_of_memory(&row->account.resident, &rows->window);
		per_hour[own[i].verdict] += own[i].per_hour;
	}

	for (guint i = 0; i < rows->named->len; i++) {
		const struct touch_row *row = &g_array_index(rows->named, struct touch_row, i);
		struct touch_stats stats = {
			.node = row->node,
			.end = row->end,
			.resident_bytes = row->account.resident.level + row->account.left_bytes,
			.touched_bytes = row->account.touched_bytes,
			.trend = bounded(own[i], process->memory.anon_trend,
					 per_hour[VERDICT_GROWING], -per_hour[VERDICT_SHRINKING]),
		};
		g_array_append_val(process->touches, stats);
	}
	g_array_unref(rows->named);
	g_free(rows);
}
