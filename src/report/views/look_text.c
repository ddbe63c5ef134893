#include "report/views/look_text.h"

#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/type_rows.h"
#include "snapshot/look_rows.h"

const char *why_no_look(const struct process_snapshot *process, enum look_depth depth)
{
	const struct look *look = process->look;

	if (look && depth == LOOK_PAGES)
		return NULL;
	if (look && look->depth == LOOK_PAGES)
		return "No allocator's heap could be read, so there is only the memory view.";
	if (look && !look_has_rows(look))
		return "This look took only totals. heapwatch inspect -p PID takes a whole one.";
	if (look && look->depth < depth)
		return "This look has no holders. Raise --max-memory, or see the types view.";
	if (look)
		return NULL;
	if (process->coverage.from_start)
		return "A launch takes no look at the whole heap. heapwatch inspect -p PID does.";
	return "There is no look at the whole heap. heapwatch inspect -p PID takes one.";
}

void cells_add_growth(struct cells *cells, const struct listing *listing,
		      const struct growth *growth)
{
	const struct process_snapshot *process = listing->process;
	bool is_sorted = ranks_growth_first(process, listing->request.options.sort);

	if (!look_has_growth(process->look))
		return;
	if (growth && growth->grown_bytes != NOT_MEASURED)
		cells_add(cells, "GROWN", is_sorted ? CELL_SORTED : CELL_ESSENTIAL, 0, "%s%s" PLAIN,
			  growth->grown_bytes ? "" : DIM, amount_change(growth->grown_bytes).text);
	else
		cells_add(cells, "GROWN", is_sorted ? CELL_SORTED : CELL_ESSENTIAL, 0, "%s",
			  growth ? "-" : "");
	if (look_has_trends(process))
		cells_add(cells, "TREND", CELL_LEFT, 0, "%s",
			  growth ? amount_trend(growth->trend).text : "");
}

void details_add_growth(GPtrArray *lines, int width, const struct process_snapshot *process,
			const struct growth *growth)
{
	const char *since = process->is_comparison   ? "the base"
			    : process->is_difference ? "the mark"
						     : "the first look";

	if (growth->grown_bytes != NOT_MEASURED)
		lines_add_fact(lines, width, "Grown", "%s and %s%s blocks since %s",
			       amount_change(growth->grown_bytes).text,
			       growth->grown_blocks < 0 ? "" : "+",
			       units_count(or_zero(growth->grown_blocks)).text, since);
	if (growth->trend.verdict != VERDICT_UNKNOWN)
		lines_add_fact(lines, width, "Trend", "%s, %s", verdict_name(growth->trend.verdict),
			       amount_rate(growth->trend.bytes_per_hour).text);
}

uint64_t key_of_name(uint64_t outer_key, const char *name)
{
	uint64_t key = outer_key + 1;

	for (const char *c = name ?: ""; *c; c++)
		key = (key ^ (guchar)*c) * UINT64_C(0x100000001b3);
	return key ^ key >> 29;
}
