#include "snapshot/look_sum.h"

#include "snapshot/figure_table.h"
#include "snapshot/look_rows.h"

struct summing {
	struct look *sum;
	GHashTable *rows[LOOK_TABLES]; /* a row's key -> its index in the sum, plus 1 */
	GHashTable *branches;	       /* likewise */
	GArray *probable_bytes;	       /* by holding: the size of the part that gave its stack */

	/* Of the look that is being added: the sum's index of each type and holder. */
	const struct look *look;
	uint32_t *places[LOOK_TABLES];
};

/* Growth that is certain stays so beside a trend that is not known. */
static struct trend add_trends(struct trend a, struct trend b)
{
	if (a.verdict == VERDICT_UNKNOWN || b.verdict == VERDICT_UNKNOWN)
		return a.verdict == VERDICT_GROWING   ? a
		       : b.verdict == VERDICT_GROWING ? b
						      : UNKNOWN_TREND;

	int64_t rate = figure_add(a.bytes_per_hour, b.bytes_per_hour);
	return (struct trend){ rate > 0	  ? VERDICT_GROWING
			       : rate < 0 ? VERDICT_SHRINKING
					  : VERDICT_STEADY,
			       rate };
}

/* Before anything is added to it. */
static struct growth no_growth(const struct look *sum)
{
	return sum->looks > 1 ? (struct growth){ 0, 0, { VERDICT_STEADY, 0 } } : UNKNOWN_GROWTH;
}

static void add_growth(struct growth *sum, const struct growth *more, const struct look *look)
{
	if (look->looks > 1)
		figures_add(grown_figures, sum, more);
	sum->trend = add_trends(sum->trend, more->trend);
}

/* Where a part was not measured, its pages are in another part. */
static int64_t add_part(int64_t a, int64_t b)
{
	return a == NOT_MEASURED ? b : b == NOT_MEASURED ? a : a + b;
}

static void add_resident(struct resident *sum, const struct resident *more)
{
	struct resident before = *sum;

	figures_add(resident_figures, sum, more);
	for (const struct figure *part = resident_figures; part < resident_figures + RESIDENT_PARTS;
	     part++)
		figure_set(part, sum, add_part(figure_get(part, &before), figure_get(part, more)));
	sum->returnable_bytes = add_part(before.returnable_bytes, more->returnable_bytes);
}

static int by_allocator_and_number(const void *left, const void *right)
{
	const struct arena_stats *a = left, *b = right;
	return strcmp(a->allocator, b->allocator) ?: COMPARE(a->number, b->number);
}

static void add_arenas(struct look *sum, const struct look *const *looks, size_t count)
{
	g_autoptr(GArray) all = ARRAY_OF(struct arena_stats);
	struct arena_stats *last = NULL;

	for (size_t i = 0; i < count; i++)
		g_array_append_vals(all, looks[i]->arenas->data, looks[i]->arenas->len);
	g_array_sort(all, by_allocator_and_number);
	FOR_EACH(const struct arena_stats, arena, all) {
		if (last && by_allocator_and_number(last, arena) == 0) {
			last->threads = figure_add(last->threads, arena->threads);
			last->decay_ms =
				last->decay_ms == arena->decay_ms ? last->decay_ms : NOT_MEASURED;
			add_resident(&last->resident, &arena->resident);
			continue;
		}
		g_array_append_val(sum->arenas, *arena);
		last = &g_array_index(sum->arenas, struct arena_stats, sum->arenas->len - 1);
		last->allocator = look_keep_name(sum, arena->allocator);
	}
}

/* True if the key is new. It then gets `next` as its index. Takes ownership of the key. */
static bool place_key(GHashTable *indexes, char *key, uint32_t next, uint32_t *index)
{
	*index = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, key)) - 1;
	if (*index != UINT32_MAX) {
		g_free(key);
		return false;
	}
	*index = next;
	return g_hash_table_insert(indexes, key, GUINT_TO_POINTER(next + 1));
}

static void add_types(struct summing *summing)
{
	AUTO(look_rows_free) struct look_rows *rows = look_rows_new(summing->look, TABLE_OF_TYPES);
	struct look *sum = summing->sum;

	FOR_EACH(const struct look_row, row, rows->rows) {
		const struct type_stats *type = look_type(summing->look, row->index);
		uint32_t *place = &summing->places[TABLE_OF_TYPES][row->index];
		if (place_key(summing->rows[TABLE_OF_TYPES], g_strdup(row->key), sum->types->len,
			      place)) {
			look_add_type_like(sum, type);
			look_type(sum, *place)->growth = no_growth(sum);
		}
		figures_add(type_figures, look_type(sum, *place), type);
		add_growth(&look_type(sum, *place)->growth, &type->growth, summing->look);
	}
}

static void add_holders(struct summing *summing)
{
	AUTO(look_rows_free)
	struct look_rows *rows = look_rows_new(summing->look, TABLE_OF_HOLDERS);
	struct look *sum = summing->sum;

	FOR_EACH(const struct look_row, row, rows->rows) {
		const struct holder_stats *holder = look_holder(summing->look, row->index);
		uint32_t *place = &summing->places[TABLE_OF_HOLDERS][row->index];
		if (place_key(summing->rows[TABLE_OF_HOLDERS], g_strdup(row->key),
			      sum->holders->len, place)) {
			look_add_holder_like(sum, holder);
			look_holder(sum, *place)->growth = no_growth(sum);
		}
		/* A judged look's name for them would call all the others' unreachable too. */
		if (holder->root == ROOT_NONE && !summing->look->is_judged)
			look_holder(sum, *place)->name = look_keep_name(sum, holder->name);
		figures_add(holder_figures, look_holder(sum, *place), holder);
		add_growth(&look_holder(sum, *place)->growth, &holder->growth, summing->look);
	}
}

static void add_holding(struct summing *summing, const struct holding *holding)
{
	struct look *sum = summing->sum;
	uint32_t type = summing->places[TABLE_OF_TYPES][holding->type];
	uint32_t holder = sum->depth == LOOK_HOLDERS && holding->holder != NO_HOLDER
				  ? summing->places[TABLE_OF_HOLDERS][holding->holder]
				  : NO_HOLDER;
	uint32_t place;

	if (place_key(summing->rows[TABLE_OF_HOLDINGS], g_strdup_printf("%x %x", type, holder),
		      sum->holdings->len, &place)) {
		look_add_holding(sum, type, holder);
		look_holding(sum, place)->growth = no_growth(sum);
		g_array_append_val(summing->probable_bytes, (int64_t){ -1 });
	}

	struct holding *total = look_holding(sum, place);
	int64_t *probable_bytes = &g_array_index(summing->probable_bytes, int64_t, place);
	if (holding->blocks)
		figures_add(holding_figures, total, holding);
	add_growth(&total->growth, &holding->growth, summing->look);
	if (holding->probable_node != NO_NODE && holding->bytes > *probable_bytes) {
		*probable_bytes = holding->bytes;
		total->probable_node = holding->probable_node;
		total->probable_end = holding->probable_end;
	}
}

static void add_branches(struct summing *summing)
{
	const GArray *branches = summing->look->branches;
	g_autofree uint32_t *places = g_new0(uint32_t, branches->len + 1);
	struct look *sum = summing->sum;

	for (uint32_t i = 0; i < branches->len; i++) {
		const struct branch *branch = look_branch(summing->look, i);
		struct branch empty = {
			.parent = branch->parent == NO_BRANCH ? NO_BRANCH : places[branch->parent],
			.holder = summing->places[TABLE_OF_HOLDERS][branch->holder],
			.type = summing->places[TABLE_OF_TYPES][branch->type],
		};
		char *key = g_strdup_printf("%x %x %x", empty.parent, empty.holder, empty.type);
		if (place_key(summing->branches, key, sum->branches->len, &places[i]))
			g_array_append_val(sum->branches, empty);
		figures_add(branch_figures, look_branch(sum, places[i]), branch);
	}
}

static void add_rows(struct summing *summing, const struct look *look)
{
	g_autofree uint32_t *types = g_new0(uint32_t, look->types->len + 1);
	g_autofree uint32_t *holders = g_new0(uint32_t, look->holders->len + 1);

	summing->look = look;
	summing->places[TABLE_OF_TYPES] = types;
	summing->places[TABLE_OF_HOLDERS] = holders;
	add_types(summing);
	if (summing->sum->depth == LOOK_HOLDERS) {
		add_holders(summing);
		add_branches(summing);
	}
	FOR_EACH(const struct holding, holding, look->holdings)
		add_holding(summing, holding);
}

static GHashTable *indexes_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void add_all_rows(struct look *sum, const struct look *const *looks, size_t count)
{
	g_autoptr(GHashTable) types = indexes_new();
	g_autoptr(GHashTable) holders = indexes_new();
	g_autoptr(GHashTable) holdings = indexes_new();
	g_autoptr(GHashTable) branches = indexes_new();
	g_autoptr(GArray) probable_bytes = ARRAY_OF(int64_t);
	struct summing summing = { .sum = sum,
				   .rows = { types, holders, holdings },
				   .branches = branches,
				   .probable_bytes = probable_bytes };

	/* The rows of only some of the heaps would not add up to the totals. */
	for (size_t i = 0; i < count; i++) {
		if (looks[i]->depth != LOOK_PAGES && !look_has_rows(looks[i]))
			return;
	}
	for (size_t i = 0; i < count; i++)
		add_rows(&summing, looks[i]);
	look_sort(sum);
}

static void add_circumstances(struct look *sum, const struct look *look)
{
	sum->time_ns = MAX(sum->time_ns, look->time_ns);
	sum->took_ns += look->took_ns;
	sum->held_ns = MAX(sum->held_ns, look->held_ns);
	sum->stopped &= look->stopped;
	sum->is_core &= look->is_core;
	sum->is_judged &= look->is_judged;
	sum->looks = MAX(sum->looks, look->looks);
	sum->first_look_ns = MIN(sum->first_look_ns, look->first_look_ns);
	if (look->depth != LOOK_PAGES)
		sum->depth = sum->depth == LOOK_PAGES ? look->depth : MIN(sum->depth, look->depth);
}

static void add_totals(struct look *sum, const struct look *look)
{
	sum->rss_bytes = figure_add(sum->rss_bytes, look->rss_bytes);
	sum->rss_trend = add_trends(sum->rss_trend, look->rss_trend);
	add_resident(&sum->resident, &look->resident);
}

static void add_heap(struct look *sum, const struct look *look)
{
	if (sum->blocks == NOT_MEASURED)
		sum->growth = no_growth(sum);
	sum->blocks = add_part(sum->blocks, look->blocks);
	sum->bytes = add_part(sum->bytes, look->bytes);
	sum->unread_bytes += look->unread_bytes;
	add_growth(&sum->growth, &look->growth, look);
}

/* One of each kind, since every worker of a pool would say much the same. */
static void add_warnings(GArray *warnings, const struct look *const *looks, size_t count)
{
	bool has_kind[WARNING_KINDS] = { 0 };

	for (size_t i = 0; i < count; i++) {
		FOR_EACH(const struct warning, warning, looks[i]->warnings) {
			if (!has_kind[warning->kind])
				warnings_add_copy(warnings, warning);
			has_kind[warning->kind] = true;
		}
	}
}

struct look *look_sum(const struct look *const *looks, size_t count)
{
	if (count == 1)
		return look_copy(looks[0]);

	struct look *sum = look_new();
	sum->stopped = sum->is_core = sum->is_judged = true;
	sum->first_look_ns = UINT64_MAX;
	for (size_t i = 0; i < count; i++)
		add_circumstances(sum, looks[i]);

	sum->rss_bytes = looks[0]->rss_bytes;
	sum->rss_trend = looks[0]->rss_trend;
	sum->resident = looks[0]->resident;
	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			add_totals(sum, looks[i]);
		if (looks[i]->depth != LOOK_PAGES)
			add_heap(sum, looks[i]);
	}
	add_arenas(sum, looks, count);
	add_all_rows(sum, looks, count);
	add_warnings(sum->warnings, looks, count);
	return sum;
}
