#include "capture/look_check.h"

#include "snapshot/figure_table.h"

/* Far above what a look has, also one of many processes together. */
#define MOST_ROWS (1 << 20)
#define MOST_LEVELS 4096 /* it keeps recursion over the branches bounded */
/* More than any address space, and so little that the parts of an account can be added up. */
#define MOST_BYTES (INT64_C(1) << 58)

static bool are_within(const struct figure *list, const void *record, int64_t least)
{
	FOR_EACH_FIGURE(figure, list) {
		int64_t value = figure_get(figure, record);
		if (value != NOT_MEASURED && (value < least || value > MOST_BYTES))
			return false;
	}
	return true;
}

static bool rows_are_within(const struct figure *list, GArray *rows)
{
	size_t row_bytes = g_array_get_element_size(rows);

	for (guint i = 0; i < rows->len; i++) {
		if (!are_within(list, rows->data + i * row_bytes, 0))
			return false;
	}
	return rows->len <= MOST_ROWS;
}

/* A heap that was changing can make a part of its account fall below 0. */
static bool account_is_possible(const struct look *look)
{
	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		if (!are_within(resident_figures, &arena->resident, -MOST_BYTES) ||
		    !are_within(arena_figures, arena, -1))
			return false;
	}
	return look->arenas->len <= MOST_ROWS && are_within(look_figures, look, 0) &&
	       are_within(resident_figures, &look->resident, -MOST_BYTES) &&
	       are_within(cgroup_usage_figures, &look->cgroup, -MOST_BYTES);
}

static bool holdings_are_possible(const struct look *look)
{
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->type >= look->types->len ||
		    (holding->holder != NO_HOLDER && holding->holder >= look->holders->len))
			return false;
	}
	return rows_are_within(holding_figures, look->holdings);
}

static bool branches_are_possible(const struct look *look)
{
	g_autofree uint32_t *levels = g_new0(uint32_t, look->branches->len + 1);

	for (uint32_t i = 0; i < look->branches->len; i++) {
		const struct branch *branch = look_branch(look, i);
		if (branch->type >= look->types->len || branch->holder >= look->holders->len)
			return false;
		if (branch->parent == NO_BRANCH)
			continue;
		if (branch->parent >= i ||
		    look_branch(look, branch->parent)->holder != branch->holder)
			return false;
		levels[i] = levels[branch->parent] + 1;
		if (levels[i] > MOST_LEVELS)
			return false;
	}
	return rows_are_within(branch_figures, look->branches);
}

static bool depth_is_possible(const struct look *look)
{
	if (look->depth == LOOK_PAGES)
		return !look->types->len && !look->holders->len;
	return look->blocks != NOT_MEASURED && look->bytes != NOT_MEASURED;
}

const char *look_fault(const struct look *look)
{
	if (!depth_is_possible(look))
		return "depth";
	if (!account_is_possible(look))
		return "account";
	if (!rows_are_within(type_figures, look->types))
		return "type";
	if (!rows_are_within(holder_figures, look->holders))
		return "holder";
	if (!holdings_are_possible(look))
		return "holding";
	return branches_are_possible(look) ? NULL : "branch";
}
