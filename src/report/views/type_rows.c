#include "report/views/type_rows.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"

#define SMALL_SHARE 0.02	/* of the heap, for a row */
#define MINOR_HOLDER_SHARE 0.05 /* of the heap */
#define MANY_HOLDERS 5
#define LEADING_SHARE 0.25 /* of a row, for its largest holder to be named among many */
#define ANY (UINT32_MAX - 1)

/* Holdings with the same key share a row. */
struct row_key {
	uint32_t type; /* either may be ANY */
	uint32_t holder;
	int direction; /* what grows, shrinks and stands still stay apart */
};

struct part {
	struct type_row row;
	struct row_key key;
	bool has_minor_holder;
};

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

static void count_holder(struct type_row *row, const struct look *look, uint32_t index)
{
	if (index == NO_HOLDER)
		return;

	const struct holder_stats *holder = look_holder(look, index);
	row->holders++;
	row->threads += holder->root == ROOT_THREAD && !holder->is_several;
	row->has_folded_holder |= g_str_equal(holder->name, FOLDED_NAME);
}

static void add_types(GArray *rows, const struct look *look)
{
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
		if (!row->holders || holding->bytes > row->largest_bytes) {
			row->largest_bytes = holding->bytes;
			row->sum.holder = holding->holder;
			row->sum.probable_node = holding->probable_node;
			row->sum.probable_end = holding->probable_end;
		}
		count_holder(row, look, holding->holder);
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
	row.largest_bytes = row.sum.bytes;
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

	if (more->largest_bytes > row->largest_bytes) {
		row->largest_bytes = more->largest_bytes;
		sum->holder = more->sum.holder;
	}
	row->unreachable_bytes = sum_if_measured(row->unreachable_bytes, more->unreachable_bytes);
	sum->blocks = sum_if_measured(sum->blocks, more->sum.blocks);
	sum->bytes = sum_if_measured(sum->bytes, more->sum.bytes);
	sum->growth.grown_bytes =
		sum_if_measured(sum->growth.grown_bytes, more->sum.growth.grown_bytes);
	sum->growth.trend.bytes_per_hour = sum_if_measured(sum->growth.trend.bytes_per_hour,
							   more->sum.growth.trend.bytes_per_hour);
	if (sum->growth.trend.verdict != more->sum.growth.trend.verdict)
		sum->growth.trend = UNKNOWN_TREND;
	if (sum->probable_node != more->sum.probable_node)
		sum->probable_node = NO_NODE;
}

static GArray *parts_new(const struct process_snapshot *process, bool is_older)
{
	const struct look *look = process->look;
	GArray *parts = ARRAY_OF(struct part);

	FOR_EACH(const struct holding, holding, look->holdings) {
		struct part part = { .row = row_of_holding(look, holding, is_older) };
		int64_t gain = growth_weight(process, &part.row.sum.growth);
		part.key = (struct row_key){ holding->type, holding->holder, COMPARE(gain, 0) };
		part.has_minor_holder =
			look_is_held(look, holding->holder) &&
			(g_str_equal(look_holder(look, holding->holder)->name, FOLDED_NAME) ||
			 bounded_share(look_holder(look, holding->holder)->retained_bytes,
				       look->bytes) < MINOR_HOLDER_SHARE);
		if (!is_older || part.row.sum.blocks)
			g_array_append_val(parts, part);
	}
	return parts;
}

static int by_key(const void *left, const void *right)
{
	const struct row_key *a = &((const struct part *)left)->key;
	const struct row_key *b = &((const struct part *)right)->key;

	return COMPARE(a->type, b->type) ?: COMPARE(a->holder, b->holder) ?: COMPARE(a->direction, b->direction);
}

/* Is given the parts that have one key. */
typedef void group_visitor(struct part *parts, guint count, const struct look *look, GArray *rows);

static void visit_groups(GArray *parts, group_visitor *visit, const struct look *look, GArray *rows)
{
	g_array_sort(parts, by_key);
	for (guint start = 0, count; start < parts->len; start += count) {
		struct part *first = &g_array_index(parts, struct part, start);
		for (count = 1; start + count < parts->len && !by_key(first, first + count);)
			count++;
		visit(first, count, look, rows);
	}
}

static bool are_small(const struct part *parts, guint count, const struct look *look)
{
	int64_t bytes = 0;

	for (guint i = 0; i < count; i++)
		bytes = bounded_sum(bytes, parts[i].row.sum.bytes);
	return !parts->key.direction && bounded_share(bytes, look->bytes) < SMALL_SHARE;
}

static void keep_few_holders_apart(struct part *parts, guint count,
				   const struct look *look G_GNUC_UNUSED,
				   GArray *rows G_GNUC_UNUSED)
{
	for (guint i = 0; count < MANY_HOLDERS && i < count; i++)
		parts[i].key.holder = parts[i].row.sum.holder;
}

static void join_small_sizes(struct part *parts, guint count, const struct look *look,
			     GArray *rows G_GNUC_UNUSED)
{
	if (look_type(look, parts->key.type)->kind != TYPE_SIZE || !are_small(parts, count, look))
		return;
	for (guint i = 0; i < count; i++)
		parts[i].key.type = ANY;
}

static void join_holders_of_small_sizes(struct part *parts, guint count, const struct look *look,
					GArray *rows G_GNUC_UNUSED)
{
	if (parts->key.type != ANY || !parts->has_minor_holder || !are_small(parts, count, look))
		return;
	for (guint i = 0; i < count; i++)
		parts[i].key.holder = ANY;
}

static void add_row(struct part *parts, guint count, const struct look *look, GArray *rows)
{
	g_autoptr(GHashTable) types = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
	struct type_row row = parts->row;

	for (guint i = 0; i < count; i++) {
		const struct holding *holding = &parts[i].row.sum;
		if (i)
			fold_into(&row, &parts[i].row);
		g_hash_table_add(types, GUINT_TO_POINTER(holding->type));
		if (g_hash_table_add(holders, GUINT_TO_POINTER(holding->holder)))
			count_holder(&row, look, holding->holder);
	}
	row.sizes = g_hash_table_size(types);
	g_array_append_val(rows, row);
}

/* A heap that is spread over many holders or sizes still has to fit in a few rows. */
static void add_holdings(GArray *rows, const struct process_snapshot *process, bool is_older)
{
	static group_visitor *const steps[] = { keep_few_holders_apart, join_small_sizes,
						join_holders_of_small_sizes, add_row };
	g_autoptr(GArray) parts = parts_new(process, is_older);

	FOR_EACH(struct part, part, parts) {
		if (part->has_minor_holder)
			part->key.holder = ANY;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
		visit_groups(parts, steps[i], process->look, rows);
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

static char *count_of_holders(const struct type_row *row)
{
	if (row->threads >= row->holders - row->holders / 10)
		return g_strdup_printf("%s threads%s", units_count(row->threads).text,
				       row->threads < row->holders ? " and others" : "");
	return g_strdup_printf("%s%s holders", row->has_folded_holder ? "at least " : "",
			       units_count(row->holders).text);
}

char *type_row_holder(const struct look *look, const struct type_row *row, int width)
{
	if (row->holders <= 1)
		return name_of_holder(look, row->sum.holder, width);
	if ((row->holders >= MANY_HOLDERS &&
	     bounded_share(row->largest_bytes, row->sum.bytes) < LEADING_SHARE) ||
	    (row->sum.holder != NO_HOLDER &&
	     g_str_equal(look_holder(look, row->sum.holder)->name, FOLDED_NAME))) {
		g_autofree char *count = count_of_holders(row);
		return styled_clip(count, width);
	}

	g_autofree char *more = g_strdup_printf(" +%u", row->holders - 1);
	g_autofree char *name = name_of_holder(look, row->sum.holder, width - (int)strlen(more));
	g_autofree char *whole = g_strconcat(name, more, " more", NULL);
	return styled_width(whole) <= width ? MOVE(whole) : g_strconcat(name, more, NULL);
}
