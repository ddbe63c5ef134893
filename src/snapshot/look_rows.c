#include "snapshot/look_rows.h"

static bool is_folded(const char *name)
{
	return g_str_equal(name, FOLDED_NAME);
}

/* What no root leads to is one holder, whose name depends on whether the look is judged. */
static const char *holder_key(const struct holder_stats *holder)
{
	return holder->root == ROOT_NONE ? "" : holder->name;
}

static struct look_row type_row(const struct look *look, uint32_t index)
{
	struct type_stats *type = look_type(look, index);

	return (struct look_row){ g_strdup(type->name), index,	     is_folded(type->name),
				  type->blocks,		type->bytes, .growth = &type->growth };
}

static struct look_row holder_row(const struct look *look, uint32_t index)
{
	struct holder_stats *holder = look_holder(look, index);

	return (struct look_row){ g_strdup(holder_key(holder)), index,
				  is_folded(holder->name),	holder->retained_blocks,
				  holder->retained_bytes,	.growth = &holder->growth };
}

static struct look_row holding_row(const struct look *look, uint32_t index)
{
	struct holding *holding = look_holding(look, index);
	const char *type = look_type(look, holding->type)->name;
	const char *holder =
		holding->holder == NO_HOLDER ? "" : holder_key(look_holder(look, holding->holder));
	char *key = g_strdup_printf("%zu %s%s", strlen(type), type, holder);

	return (struct look_row){ key,
				  index,
				  is_folded(type) || is_folded(holder),
				  holding->blocks,
				  holding->bytes,
				  .growth = &holding->growth };
}

/* Rows are folded from the smallest up, so none that was is larger than the smallest that stayed.
 */
struct fold_bound {
	int64_t folded_bytes;
	int64_t smallest_bytes;
};

static void bound_add(struct fold_bound *bound, bool folded, int64_t bytes)
{
	if (folded)
		bound->folded_bytes += bytes;
	else if (bytes)
		bound->smallest_bytes = MIN(bound->smallest_bytes, bytes);
}

/* The blocks that no root leads to are never folded, however few they are. */
static int64_t hidden_bytes_of(const struct look *look, enum look_table table)
{
	struct fold_bound types = { 0, INT64_MAX }, holders = types, holdings = types;

	FOR_EACH(const struct type_stats, type, look->types)
		bound_add(&types, is_folded(type->name), type->bytes);
	FOR_EACH(const struct holder_stats, holder, look->holders) {
		if (holder->root != ROOT_NONE)
			bound_add(&holders, is_folded(holder->name), holder->retained_bytes);
	}
	FOR_EACH(const struct holding, holding, look->holdings) {
		const struct holder_stats *holder =
			holding->holder == NO_HOLDER ? NULL : look_holder(look, holding->holder);
		if (holder && holder->root != ROOT_NONE)
			bound_add(&holdings, is_folded(holder->name), holding->bytes);
	}

	int64_t of_type = MIN(types.folded_bytes, types.smallest_bytes);
	int64_t of_holder = MIN(holders.folded_bytes, holders.smallest_bytes);
	int64_t of_holding = MIN(holdings.folded_bytes, holdings.smallest_bytes);
	if (table == TABLE_OF_HOLDINGS)
		return MAX(of_holding, MAX(of_type, of_holder));
	return table == TABLE_OF_TYPES ? of_type : of_holder;
}

static void add_untouched(const struct look *look, enum look_table table, GArray *rows)
{
	for (uint32_t i = 0; i < look->holdings->len; i++) {
		const struct holding *holding = look_holding(look, i);
		const uint32_t places[LOOK_TABLES] = { holding->type, holding->holder, i };
		if (places[table] < rows->len)
			g_array_index(rows, struct look_row, places[table]).untouched_bytes +=
				holding->untouched_bytes;
	}
}

struct look_rows *look_rows_new(const struct look *look, enum look_table table)
{
	struct look_row (*const row_at[])(const struct look *, uint32_t) = { type_row, holder_row,
									     holding_row };
	const GArray *const arrays[] = { look->types, look->holders, look->holdings };
	struct look_rows *rows =
		NEW(struct look_rows, ARRAY_OF(struct look_row),
		    g_hash_table_new(g_str_hash, g_str_equal), hidden_bytes_of(look, table));

	for (uint32_t i = 0; i < arrays[table]->len; i++) {
		struct look_row row = row_at[table](look, i);
		g_array_append_val(rows->rows, row);
	}
	add_untouched(look, table, rows->rows);
	FOR_EACH(struct look_row, row, rows->rows)
		g_hash_table_insert(rows->by_key, row->key, row);
	return rows;
}

void look_rows_free(struct look_rows *rows)
{
	if (!rows)
		return;
	FOR_EACH(struct look_row, row, rows->rows)
		g_free(row->key);
	g_array_unref(rows->rows);
	g_hash_table_unref(rows->by_key);
	g_free(rows);
}

uint32_t look_add_type_like(struct look *look, const struct type_stats *type)
{
	int64_t unreachable = look->is_judged ? 0 : NOT_MEASURED;
	struct type_stats empty = { .name = look_keep_name(look, type->name),
				    .kind = type->kind,
				    .unreachable_blocks = unreachable,
				    .unreachable_bytes = unreachable,
				    .growth = UNKNOWN_GROWTH };

	return g_array_append_val(look->types, empty)->len - 1;
}

uint32_t look_add_holder_like(struct look *look, const struct holder_stats *holder)
{
	struct holder_stats empty = { .name = look_keep_name(look, holder->name),
				      .root = holder->root,
				      .module = look_keep_name(look, holder->module),
				      .is_several = holder->is_several,
				      .growth = UNKNOWN_GROWTH };

	return g_array_append_val(look->holders, empty)->len - 1;
}

uint32_t look_add_holding(struct look *look, uint32_t type, uint32_t holder)
{
	struct holding empty = {
		.type = type, .holder = holder, .growth = UNKNOWN_GROWTH, .probable_node = NO_NODE
	};

	return g_array_append_val(look->holdings, empty)->len - 1;
}
