#include "profile/mapping_rows.h"

#include "profile/outflow.h"
#include "snapshot/figures.h"

#define LEAST_PAGE_BYTES 4096
/* Ranges this full count as resident, so that a reading's delay does not lower their rate. */
#define FULL_SHARE 0.9
/* An outflow of less than this share of a rise lowers the rate, and cannot change the verdict. */
#define SLIGHT_OUTFLOW 0.1
/* One for one, the level still moves by a mapping. */
#define LEVEL_MAPPINGS 1.5
/* In standard errors: a net rise is certain above the first, and not to be seen below the other. */
#define CERTAIN_RISE 3.5
#define UNSEEN_RISE 1.0

struct levels {
	double means[SERIES_INTERVALS];
};

/* A stack whose address space grows, before the older mappings are taken off. */
struct riser {
	guint row;
	uint64_t min_size_bytes;
	uint64_t max_size_bytes;
	double per_hour;
	double resident_share; /* of its growth */
	struct levels net;
	bool has_outflow;
};

struct read_outflow {
	struct outflow outflow;
	struct levels gone;
};

struct mapping_rows {
	GArray *out;
	struct trend_window window;
	struct memory_slopes unexplained; /* once the rows that grow are taken off */
	GArray *risers;
	GArray *outflows; /* struct read_outflow; those that moved within the window */
};

static double rise_of(const struct levels *levels, const struct trend_window *window)
{
	return levels->means[window->end - 1] - levels->means[window->first];
}

struct mapping_rows *mapping_rows_new(GArray *out, struct trend_window window,
				      const GArray *outflows, struct memory_slopes slopes)
{
	struct mapping_rows *rows = NEW(struct mapping_rows, out, window, slopes,
					ARRAY_OF(struct riser), ARRAY_OF(struct read_outflow));

	FOR_EACH(const struct outflow, outflow, outflows) {
		struct read_outflow read = { .outflow = *outflow };
		series_read(&outflow->gone, window.now_ns, read.gone.means);
		if (window.first < window.end && rise_of(&read.gone, &window) > 0)
			g_array_append_val(rows->outflows, read);
	}
	return rows;
}

void mapping_rows_free(struct mapping_rows *rows)
{
	if (!rows)
		return;
	g_array_unref(rows->risers);
	g_array_unref(rows->outflows);
	g_free(rows);
}

static enum mapping_kind main_kind(const struct mapped_account *mapped)
{
	enum mapping_kind most = MAPPING_ANONYMOUS;

	for (enum mapping_kind kind = 0; kind < MAPPING_KINDS; kind++)
		most = mapped->kind_bytes[kind] > mapped->kind_bytes[most] ? kind : most;
	return most;
}

/* Whether the history of its resident pages can be trusted throughout the window. */
static bool is_read_promptly(const struct mapping_rows *rows, const struct mapped_account *mapped)
{
	return mapped->lagged_ns < window_start_ns(&rows->window);
}

/* With no readings, all of the growth is taken to be memory. */
static double resident_share(const struct mapping_rows *rows, const struct mapped_account *mapped,
			     struct range_count live, double per_hour)
{
	if (live.unread_bytes * 2 >= live.bytes)
		return 1;

	double fullness = (double)live.resident_bytes / (double)(live.bytes - live.unread_bytes);
	if (fullness >= FULL_SHARE)
		return 1;
	if (!is_read_promptly(rows, mapped))
		return fullness;

	double resident_per_hour = series_per_hour(&mapped->resident, &rows->window);
	if (resident_per_hour * window_hours(&rows->window) < LEAST_PAGE_BYTES)
		return 0;
	return resident_per_hour / per_hour;
}

static struct judgement judge(struct mapping_rows *rows, const struct mapped_account *mapped,
			      struct range_count live)
{
	static const struct coverage whole = { .max_size_bytes = UINT64_MAX, .from_start = true };
	const struct account *space = &mapped->space;
	struct judgement judgement = verdict_of_account(space, &rows->window, &whole);

	if (judgement.verdict == VERDICT_GROWING && judgement.per_hour > 0) {
		struct riser riser = { rows->out->len, space->min_size_bytes, space->max_size_bytes,
				       judgement.per_hour,
				       .resident_share = resident_share(rows, mapped, live,
									judgement.per_hour) };
		series_read(&space->held, rows->window.now_ns, riser.net.means);
		g_array_append_val(rows->risers, riser);
	} else if (is_read_promptly(rows, mapped)) {
		/* A reservation that is being filled. */
		struct judgement pages = verdict_of_memory(&mapped->resident, &rows->window);
		if (pages.verdict == VERDICT_GROWING)
			return pages;
	}
	return judgement;
}

void mapping_rows_add(struct mapping_rows *rows, uint32_t node, enum stack_end end,
		      const struct mapped_account *mapped, struct range_count left)
{
	struct range_count live = { mapped->space.allocs - mapped->space.frees,
				    mapped->space.held.level, mapped->resident.level,
				    mapped->unread_bytes };
	range_count_add(&live, left);

	struct mapping_stats stats = {
		.node = node,
		.end = end,
		.count = live.count,
		.live_bytes = live.bytes,
		.resident_bytes =
			live.unread_bytes * 2 > live.bytes ? NOT_MEASURED : live.resident_bytes,
		.trend = trend_of(judge(rows, mapped, live)),
		.kind = main_kind(mapped),
	};
	g_array_append_val(rows->out, stats);
}

static struct mapping_stats *row_of(const struct mapping_rows *rows, const struct riser *riser)
{
	return &g_array_index(rows->out, struct mapping_stats, riser->row);
}

static bool may_replace(const struct mapping_rows *rows, const struct riser *riser,
			const struct outflow *outflow)
{
	enum mapping_kind kind = row_of(rows, riser)->kind;

	return outflow_is_of_kind(outflow, kind) &&
	       (kind != MAPPING_ANONYMOUS || (riser->min_size_bytes <= outflow->max_size_bytes &&
					      riser->max_size_bytes >= outflow->min_size_bytes));
}

/* Nothing says whose the older mappings were, so each stack that is like them takes its share. */
static void take_off(struct mapping_rows *rows, const struct read_outflow *read)
{
	double all_per_hour = 0;

	FOR_EACH(const struct riser, riser, rows->risers)
		all_per_hour += may_replace(rows, riser, &read->outflow) ? riser->per_hour : 0;
	FOR_EACH(struct riser, riser, rows->risers) {
		if (!may_replace(rows, riser, &read->outflow))
			continue;
		for (int i = 0; i < SERIES_INTERVALS; i++)
			riser->net.means[i] -= read->gone.means[i] * riser->per_hour / all_per_hour;
		riser->has_outflow = true;
	}
}

/* The standard error of a level's rise, were each interval's step a matter of chance. */
static double error_of_rise(const struct levels *levels, const struct trend_window *window)
{
	double steps = window->end - window->first - 1;
	double mean = rise_of(levels, window) / steps;
	double squares = 0;

	for (unsigned i = window->first + 1; i < window->end; i++)
		squares += pow(levels->means[i] - levels->means[i - 1] - mean, 2);
	return sqrt(squares / (steps - 1) * steps);
}

static struct judgement judge_net(const struct riser *riser, const struct trend_window *window)
{
	double intervals = window->end - window->first;
	double hours = window_hours(window) * (intervals - 1) / intervals;
	double rise = rise_of(&riser->net, window), error = error_of_rise(&riser->net, window);
	struct judgement net = { VERDICT_GROWING, .per_hour = (float)(rise / hours) };

	if (net.per_hour >= (1 - SLIGHT_OUTFLOW) * riser->per_hour)
		return net;
	if (rise <= MAX(LEVEL_MAPPINGS * (double)riser->max_size_bytes, UNSEEN_RISE * error))
		return (struct judgement){ VERDICT_REPLACING, .per_hour = (float)riser->per_hour };
	return rise >= CERTAIN_RISE * error ? net
					    : (struct judgement){ .verdict = VERDICT_UNKNOWN };
}

static double *unexplained_for(struct mapping_rows *rows, const struct mapping_stats *row)
{
	return mapping_kind_is_private(row->kind) ? &rows->unexplained.private_per_hour
						  : &rows->unexplained.shared_per_hour;
}

/* Older mappings that were never touched free nothing by going, and then memory rises after all. */
static void doubt_replacing(struct mapping_rows *rows)
{
	FOR_EACH(const struct mapping_stats, row, rows->out) {
		if (row->kind != MAPPING_FILE)
			*unexplained_for(rows, row) -= (double)mapping_growth(row);
	}
	FOR_EACH(const struct riser, riser, rows->risers) {
		struct mapping_stats *row = row_of(rows, riser);
		double per_hour =
			riser->per_hour * (riser->resident_share > 0 ? riser->resident_share : 1);
		if (row->trend.verdict == VERDICT_REPLACING && row->kind != MAPPING_FILE &&
		    *unexplained_for(rows, row) > per_hour / 2)
			row->trend = UNKNOWN_TREND;
	}
}

void mapping_rows_settle(struct mapping_rows *rows)
{
	FOR_EACH(const struct read_outflow, read, rows->outflows)
		take_off(rows, read);

	FOR_EACH(const struct riser, riser, rows->risers) {
		struct mapping_stats *row = row_of(rows, riser);
		struct judgement judgement = { VERDICT_GROWING,
					       .per_hour = (float)riser->per_hour };

		if (riser->has_outflow)
			judgement = judge_net(riser, &rows->window);
		row->only_reserves =
			judgement.verdict == VERDICT_GROWING && riser->resident_share == 0;
		if (riser->resident_share > 0)
			judgement.per_hour *= (float)riser->resident_share;
		row->trend = trend_of(judgement);
	}
	doubt_replacing(rows);
}
