#include "report/views/type_rows.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"

#define SMALL_SHARE 0.02 /* of the heap */

bool ranks_by_blocks(enum metric sort)
{
	return metric_figure(sort)->unit == UNIT_COUNT;
}

bool ranks_growth_first(const struct process_snapshot *process, enum metric sort)
{
	return look_has_growth(process->look) &&
	       (sort == METRIC_GROWTH ||
		(sort == METRIC_LIVE && (process->is_difference || is_look_alone(process))));
}

static void add_types(GArray *rows, const struct look *look)
{
	g_autofree int64_t *largest = g_new0(int64_t, look->types->len);

	FOR_EACH(const struct type_stats, type, look->types) {
		struct type_row row = {
			{ rows->len, NO_HOLDER, type->blocks, type->bytes, NOT_MEASURED,
			  NOT_MEASURED, type->growth, .probable_node = NO_NODE },
			.sizes = 1,
			.unreachable_bytes = type->unreachable_bytes,
		};
		g_array_append_val(rows, row);
	}
	FOR_EACH(const struct holding, holding, look->holdings) {
		struct type_row *row = &g_array_index(rows, struct type_row, holding->type);
		bool is_first = row->sum.holder == NO_HOLDER;
		row->more_holders += !is_first;
		if (is_first || holding->bytes > largest[holding->type]) {
			largest[holding->type] = holding->bytes;
			row->sum.holder = holding->holder;
			row->sum.probable_node = holding->probable_node;
			row->sum.probable_end = holding->probable_end;
		}
	}
}

static struct type_row row_of_holding(const struct look *look, const struct holding *holding,
				      bool is_older)
{
	struct type_row row = { *holding, .sizes = 1, .unreachable_bytes = NOT_MEASURED };

	if (is_older) {
		row.sum.blocks = holding->older_blocks;
		row.sum.bytes = holding->older_bytes;
		row.sum.growth = UNKNOWN_GROWTH;
	}
	if (look->is_judged)
		row.unreachable_bytes =
			look_is_held(look, holding->holder)
				? 0
				: MIN(row.sum.bytes,
				      look_type(look, holding->type)->unreachable_bytes);
	return row;
}

static int64_t sum_if_measured(int64_t a, int64_t b)
{
	return a == NOT_MEASURED || b == NOT_MEASURED ? NOT_MEASURED : bounded_sum(a, b);
}

static void fold_into(struct type_row *row, const struct type_row *more)
{
	struct holding *sum = &row->sum;

	row->sizes++;
	row->unreachable_bytes = sum_if_measured(row->unreachable_bytes, more->unreachable_bytes);
	sum->blocks = sum_if_measured(sum->blocks, more->sum.blocks);
	sum->bytes = sum_if_measured(sum->bytes, more->sum.bytes);
	sum->growth.grown_bytes =
		sum_if_measured(sum->growth.grown_bytes, more->sum.growth.grown_bytes);
	if (sum->growth.trend.verdict != more->sum.growth.trend.verdict)
		sum->growth.trend = UNKNOWN_TREND;
	if (sum->probable_node != more->sum.probable_node)
		sum->probable_node = NO_NODE;
}

static void add_holdings(GArray *rows, const struct process_snapshot *process, bool is_older)
{
	const struct look *look = process->look;
	g_autoptr(GHashTable) folded = g_hash_table_new(NULL, NULL); /* holder -> row */

	FOR_EACH(const struct holding, holding, look->holdings) {
		struct type_row row = row_of_holding(look, holding, is_older);
		void *holder = GUINT_TO_POINTER(holding->holder), *index;
		bool folds = look_type(look, holding->type)->kind == TYPE_SIZE &&
			     bounded_share(row.sum.bytes, look->bytes) < SMALL_SHARE &&
			     !growth_weight(process, &row.sum.growth);
		if (is_older && !row.sum.blocks)
			continue;
		if (folds && g_hash_table_lookup_extended(folded, holder, NULL, &index)) {
			fold_into(&g_array_index(rows, struct type_row, GPOINTER_TO_UINT(index)),
				  &row);
			continue;
		}
		if (folds)
			g_hash_table_insert(folded, holder, GUINT_TO_POINTER(rows->len));
		g_array_append_val(rows, row);
	}
}

GArray *type_rows_new(const struct process_snapshot *process, enum type_grouping grouping,
		      enum metric sort)
{
	g_autoptr(GArray) rows = ARRAY_OF(struct type_row);
	g_autoptr(GArray) ranks = ranks_new(0);
	GArray *ranked = ARRAY_OF(struct type_row);

	if (grouping == BY_TYPE)
		add_types(rows, process->look);
	else
		add_holdings(rows, process, grouping == BY_OLDER_HOLDING);

	FOR_EACH(const struct type_row, row, rows) {
		/* What shrank is a change too, and comes before all that stood still. */
		int64_t gain = ranks_growth_first(process, sort) && row->sizes == 1
				       ? growth_weight(process, &row->sum.growth)
				       : 0;
		ranks_add(ranks, ranks->len, MAX(gain, 0), ABS(gain),
			  ranks_by_blocks(sort) ? row->sum.blocks : row->sum.bytes);
	}
	ranks_sort(ranks);
	FOR_EACH(const struct rank, rank, ranks)
		g_array_append_val(ranked, g_array_index(rows, struct type_row, rank->index));
	return ranked;
}

char *type_row_name(const struct look *look, const struct type_row *row, int width)
{
	if (row->sizes == 1)
		return name_of_type(look, row->sum.type, width);

	g_autofree char *name = g_strdup_printf("blocks of %s sizes", units_count(row->sizes).text);
	return styled_clip(name, width);
}

char *type_row_holder(const struct look *look, const struct type_row *row, int width)
{
	if (!row->more_holders)
		return name_of_holder(look, row->sum.holder, width);

	g_autofree char *more = g_strdup_printf(" +%u", row->more_holders);
	g_autofree char *name = name_of_holder(look, row->sum.holder, width - (int)strlen(more));
	g_autofree char *whole = g_strconcat(name, more, " more", NULL);
	return styled_width(whole) <= width ? MOVE(whole) : g_strconcat(name, more, NULL);
}
