#include "report/text/resident_text.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "snapshot/figures.h"

#define NAMED_SHARE 0.05
#define LEAST_CGROUP_GAP_BYTES (32 << 20)
#define REAL_PART_SHARE 0.25 /* of the anonymous memory of the cgroup */
#define NEAR_LIMIT_SHARE 0.5
#define NOTICED_RISE_BYTES (256 << 10)

GArray *rank_resident_parts(const struct look *look)
{
	GArray *ranks = ranks_new(RESIDENT_PARTS);

	for (size_t part = 0; part < RESIDENT_PARTS; part++)
		ranks_add(ranks, part, or_zero(resident_bytes(look, part)), 0, 0);
	return ranks_sort(ranks);
}

const char *resident_label(const struct look *look)
{
	return look->is_core ? "Dumped" : "Resident";
}

static void append_part(GString *line, const char *name, int64_t bytes)
{
	g_string_append_printf(line, "%s %s %s", g_str_has_suffix(line->str, ":") ? " " : ",", name,
			       units_size(bytes).text);
}

/* Memory is steady by a coarser measure than the heap, so it may yet be following. */
static bool hides_heap_growth(const struct process_snapshot *process)
{
	double rise_bytes = (double)trend_growth(process->trend) *
			    (double)process->trend_window_ns / NS_PER_HOUR;

	return rise_bytes > 0 && rise_bytes < NOTICED_RISE_BYTES;
}

static GString *total_of(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	struct trend trend = process_rss_trend(process);
	enum end_reason end = process->end.reason;
	bool is_old = look && !look->is_core && !look_is_recent(process);
	bool has_reading = process->memory.rss_bytes != NOT_MEASURED;
	GString *line = g_string_new(NULL);

	g_string_printf(line, "%s " BOLD "%s" PLAIN, look ? resident_label(look) : "Resident",
			amount_plain_bytes(process_rss_bytes(process)).text);
	if (is_old && !has_reading)
		g_string_append_printf(line, " at %s", units_time(look->time_ns).text);
	else if (!is_look_alone(process) && end != END_RUNNING && end != END_DETACHED &&
		 end != END_BUDGET)
		g_string_append(line, " when last read");
	if (trend.verdict == VERDICT_GROWING || trend.verdict == VERDICT_SHRINKING ||
	    (trend.verdict == VERDICT_STEADY && !hides_heap_growth(process)))
		g_string_append_printf(line, ", %s", amount_trend(trend).text);
	if (process->process_count > 1)
		g_string_append(line, " (" SHARED_PAGES_CAVEAT ")");
	if (is_old && has_reading)
		g_string_append_printf(line, "; at %s", units_time(look->time_ns).text);
	return line;
}

char *resident_total(const struct process_snapshot *process)
{
	return g_string_free(total_of(process), FALSE);
}

static char *line_without_look(const struct process_snapshot *process)
{
	int64_t change = process_anon_change(process);

	if (process->memory.rss_bytes == NOT_MEASURED)
		return NULL;

	GString *line = total_of(process);
	if (change != NOT_MEASURED)
		g_string_append_printf(line, ";  anonymous memory %s since the %s",
				       amount_change(change).text,
				       process->is_comparison	      ? "base"
				       : process->is_difference	      ? "mark"
				       : process->coverage.from_start ? "start"
								      : "attach");
	return g_string_free(line, FALSE);
}

/* Of the `most` largest parts, it names those of the heap and any other that is large. */
static char *line_with(const struct process_snapshot *process, guint most, bool has_small_rest)
{
	const struct look *look = process->look;
	g_autoptr(GArray) ranks = rank_resident_parts(look);
	GString *line = g_string_append_c(total_of(process), ':');
	bool is_named[RESIDENT_PARTS] = { 0 };
	int64_t rest = 0;

	for (guint i = 0; i < most; i++)
		is_named[rank_at(ranks, i)->index] =
			rank_at(ranks, i)->index <= RESIDENT_PART(heap_free) ||
			bounded_share(rank_at(ranks, i)->by[0], look->rss_bytes) >= NAMED_SHARE;

	is_named[RESIDENT_PART(other)] = false;
	for (size_t part = 0; part < RESIDENT_PARTS; part++) {
		int64_t bytes = resident_bytes(look, part);
		if (is_named[part] && bytes != NOT_MEASURED)
			append_part(line, resident_figures[part].name, bytes);
		else
			rest = bounded_sum(rest, bytes);
	}
	if (rest && (has_small_rest || bounded_share(rest, look->rss_bytes) >= NAMED_SHARE))
		append_part(line, "other", rest);
	if (g_str_has_suffix(line->str, ":"))
		g_string_truncate(line, line->len - 1);
	if (look->resident.swapped_bytes > 0)
		g_string_append_printf(line, "; " CAUTION "%s more in swap" PLAIN,
				       units_size(look->resident.swapped_bytes).text);
	return g_string_free(line, FALSE);
}

char *resident_line(const struct process_snapshot *process, int width)
{
	if (!process->look)
		return line_without_look(process);

	g_autofree char *line = line_with(process, RESIDENT_PARTS, true);
	for (guint most = RESIDENT_PARTS; most && styled_width(line) > width; most--) {
		g_free(line);
		line = line_with(process, most, false);
	}
	return MOVE(line);
}

/* A small process in a group that it shares, such as a login session's, has no gap to explain. */
static bool cgroup_matters(const struct process_snapshot *process)
{
	const struct cgroup_usage *cgroup = &process->look->cgroup;
	int64_t own = cgroup->own_anon_bytes, limit = process->memory.cgroup_limit_bytes;

	if (bounded_share(process->memory.cgroup_used_bytes, limit) > NEAR_LIMIT_SHARE)
		return true;
	/* Without a limit, the cgroup of an attach is most often a whole login session's. */
	return (is_look_alone(process) || limit != NOT_MEASURED) && own >= LEAST_CGROUP_GAP_BYTES &&
	       bounded_share(own, bounded_sum(own, cgroup->other_anon_bytes)) >= REAL_PART_SHARE;
}

char *resident_cgroup_gap(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	const struct cgroup_usage *cgroup = &look->cgroup;
	int64_t gap = bounded_rest(cgroup->usage_bytes, look->rss_bytes);

	if (gap < MAX(LEAST_CGROUP_GAP_BYTES, look->rss_bytes / 4) || !cgroup_matters(process))
		return NULL;

	GString *text = g_string_new(NULL);
	const char *joint = ", which also counts";
	g_string_printf(text, "Its cgroup is charged %s", units_size(cgroup->usage_bytes).text);
	/* The first part is the process's own. */
	for (size_t i = CGROUP_FIRST_PART + 1; cgroup_usage_figures[i].key; i++) {
		int64_t bytes = figure_get(&cgroup_usage_figures[i], cgroup);
		if (bytes < gap / 10)
			continue;
		g_string_append_printf(text, "%s %s %s", joint, cgroup_usage_figures[i].name,
				       units_size(bytes).text);
		joint = ",";
	}
	if (cgroup->working_set_bytes != NOT_MEASURED &&
	    bounded_rest(cgroup->usage_bytes, cgroup->working_set_bytes) >= gap / 10)
		g_string_append_printf(text, ". The cgroup's working set is %s",
				       units_size(cgroup->working_set_bytes).text);
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}
