#include "look/tally.h"

#define MOST_TYPE_ROWS 2000
#define MOST_HOLDING_ROWS 4000
#define LARGE_BLOCK_BYTES (64 << 10)

static int by_bytes(const void *left, const void *right, void *context)
{
	const struct amount *amounts = context;
	const uint32_t *a = left, *b = right;
	return COMPARE(amounts[*b].bytes, amounts[*a].bytes);
}

GArray *amounts_rank(const struct amount *amounts, size_t count)
{
	GArray *order = ARRAY_OF(uint32_t);

	for (uint32_t i = 0; i < count; i++) {
		if (amounts[i].blocks)
			g_array_append_val(order, i);
	}
	g_array_sort_with_data(order, by_bytes, (void *)amounts);
	return order;
}

static void add_type(struct look *look, const char *name, enum type_kind kind)
{
	int64_t unreachable = look->is_judged ? 0 : NOT_MEASURED;
	struct type_stats type = { look_keep_name(look, name), kind,
				   .unreachable_blocks = unreachable,
				   .unreachable_bytes = unreachable, .growth = UNKNOWN_GROWTH };
	g_array_append_val(look->types, type);
}

uint16_t *tally_types(struct look *look, const struct typer *typer, const struct amount *amounts)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree struct amount *merged = g_new0(struct amount, MOST_TYPES);
	g_autofree uint16_t *leader = g_new0(uint16_t, MOST_TYPES);
	uint16_t *row_of = g_new0(uint16_t, MOST_TYPES);

	for (uint32_t i = 0; i < MOST_TYPES; i++) {
		if (!amounts[i].blocks)
			continue;
		void *name = (void *)typer_type(typer, i)->name;
		if (!g_hash_table_contains(by_name, name))
			g_hash_table_insert(by_name, name, GUINT_TO_POINTER(i));
		leader[i] = GPOINTER_TO_UINT(g_hash_table_lookup(by_name, name));
		merged[leader[i]].blocks += amounts[i].blocks;
		merged[leader[i]].bytes += amounts[i].bytes;
	}

	g_autoptr(GArray) order = amounts_rank(merged, MOST_TYPES);
	FOR_EACH(const uint32_t, type, order) {
		if (look->types->len < MOST_TYPE_ROWS)
			add_type(look, typer_type(typer, *type)->name,
				 typer_type(typer, *type)->kind);
		else if (look->types->len == MOST_TYPE_ROWS)
			add_type(look, FOLDED_NAME, TYPE_SIZE);
		row_of[*type] = look->types->len - 1;
		look_type(look, row_of[*type])->blocks += merged[*type].blocks;
		look_type(look, row_of[*type])->bytes += merged[*type].bytes;
	}
	for (uint32_t i = 0; i < MOST_TYPES; i++)
		row_of[i] = amounts[i].blocks ? row_of[leader[i]] : 0;
	return row_of;
}

static struct holding holding_new(uint32_t type, uint32_t holder, struct amount amount)
{
	return (struct holding){ type,		 holder,
				 amount.blocks,	 amount.bytes,
				 NOT_MEASURED,	 NOT_MEASURED,
				 UNKNOWN_GROWTH, .probable_node = NO_NODE };
}

void tally_holdings_of_types(struct look *look)
{
	for (uint32_t i = 0; i < look->types->len; i++) {
		const struct type_stats *type = look_type(look, i);
		struct holding holding =
			holding_new(i, NO_HOLDER, (struct amount){ type->blocks, type->bytes });
		g_array_append_val(look->holdings, holding);
	}
}

uint32_t tally_other_holders(struct look *look)
{
	GArray *holders = look->holders;

	if (!holders->len || !g_str_equal(look_holder(look, holders->len - 1)->name, FOLDED_NAME)) {
		struct holder_stats others = { look_keep_name(look, FOLDED_NAME), ROOT_UNTRACKED,
					       .is_several = true, .growth = UNKNOWN_GROWTH };
		g_array_append_val(holders, others);
	}
	return holders->len - 1;
}

/* The pairs of a type and a holder that have blocks. */
struct pairs {
	uint32_t **by_holder; /* each NULL, or by type: an index in the other arrays, plus 1 */
	GArray *keys;	      /* uint32_t: the holder above the type */
	GArray *amounts;
	GArray *untouched; /* int64_t */
};

static uint32_t pair_of(struct pairs *pairs, const struct look *look, uint32_t type,
			uint32_t holder)
{
	if (!pairs->by_holder[holder])
		pairs->by_holder[holder] = g_new0(uint32_t, look->types->len);

	uint32_t *number = &pairs->by_holder[holder][type];
	if (!*number) {
		*number = g_array_append_val(pairs->keys, (uint32_t){ holder << 16 | type })->len;
		g_array_append_val(pairs->amounts, (struct amount){ 0 });
		g_array_append_val(pairs->untouched, (int64_t){ 0 });
	}
	return *number - 1;
}

/* Returns each pair's row. The smallest of very many count as other holders'. */
static uint32_t *add_holdings(struct look *look, const struct pairs *pairs)
{
	const struct amount *amounts = (const void *)pairs->amounts->data;
	g_autoptr(GArray) order = amounts_rank(amounts, pairs->amounts->len);
	g_autofree uint32_t *folded = g_new0(uint32_t, look->types->len); /* rows, plus 1 */
	uint32_t *row_of = g_new(uint32_t, order->len);

	FOR_EACH(const uint32_t, pair, order) {
		uint32_t key = g_array_index(pairs->keys, uint32_t, *pair);
		uint32_t type = key & UINT16_MAX, holder = key >> 16;
		const struct holder_stats *owner = look_holder(look, holder);

		if (owner->root == ROOT_NONE && look->is_judged) {
			look_type(look, type)->unreachable_blocks = amounts[*pair].blocks;
			look_type(look, type)->unreachable_bytes = amounts[*pair].bytes;
		}
		bool is_folded =
			g_str_equal(owner->name, FOLDED_NAME) ||
			(look->holdings->len >= MOST_HOLDING_ROWS && owner->root != ROOT_NONE);
		if (!is_folded || !folded[type]) {
			struct holding holding =
				holding_new(type, is_folded ? tally_other_holders(look) : holder,
					    (struct amount){ 0 });
			g_array_append_val(look->holdings, holding);
			folded[type] = is_folded ? look->holdings->len : folded[type];
		}
		row_of[*pair] = (is_folded ? folded[type] : look->holdings->len) - 1;

		struct holding *holding =
			&g_array_index(look->holdings, struct holding, row_of[*pair]);
		holding->blocks += amounts[*pair].blocks;
		holding->bytes += amounts[*pair].bytes;
		holding->untouched_bytes += g_array_index(pairs->untouched, int64_t, *pair);
	}
	return row_of;
}

static int64_t untouched_bytes(const struct memory_view *memory, struct span block)
{
	uint64_t bytes = block.end - block.start;

	if (bytes < LARGE_BLOCK_BYTES)
		return 0;
	return (int64_t)(bytes - spans_overlap(memory->resident, block) -
			 spans_overlap(memory->swapped, block));
}

void tally_holdings(struct look *look, const struct memory_view *memory,
		    const struct block_table *table, const uint16_t *holder_of,
		    uint32_t *holding_of)
{
	const guint holder_count = look->holders->len;
	g_autofree uint32_t **by_holder = g_new0(uint32_t *, holder_count);
	g_autoptr(GArray) keys = ARRAY_OF(uint32_t);
	g_autoptr(GArray) amounts = ARRAY_OF(struct amount);
	g_autoptr(GArray) untouched = ARRAY_OF(int64_t);
	struct pairs pairs = { by_holder, keys, amounts, untouched };

	for (uint32_t i = 0; i < table->count; i++) {
		uint32_t pair = pair_of(&pairs, look, table->blocks[i].type, holder_of[i]);
		amount_add_block(&g_array_index(amounts, struct amount, pair),
				 block_bytes(&table->blocks[i]));
		g_array_index(untouched, int64_t, pair) +=
			untouched_bytes(memory, block_span(&table->blocks[i]));
		if (holding_of)
			holding_of[i] = pair;
	}

	g_autofree uint32_t *row_of = add_holdings(look, &pairs);
	for (uint32_t i = 0; holding_of && i < table->count; i++)
		holding_of[i] = row_of[holding_of[i]];
	for (guint i = 0; i < holder_count; i++)
		g_free(by_holder[i]);
}
