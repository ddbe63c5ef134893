#include "snapshot/look_change.h"

#include "snapshot/figure_table.h"
#include "snapshot/look_rows.h"

/* A row that may have been folded away counts as empty beside one this many times as large as it
 * could be. Otherwise a leak that starts from nothing would have no figure. */
#define DWARFS 1000
#define FEW_BLOCKS 2
#define NEGLIGIBLE_PARTS 10 /* of a change */

static bool counts_as_gone(const struct look_row *row, const struct look_rows *other)
{
	return !row->is_folded && !look_rows_find(other, row->key) &&
	       row->bytes / DWARFS >= other->hidden_bytes;
}

static bool names_a_thread_by_id(const struct holder_stats *holder)
{
	const char *word = strstr(holder->name, "thread ");
	return word && g_regex_match_simple("\\bthread \\d", word, 0, 0);
}

/* In another process, a thread's id says nothing. */
static struct look_rows *comparable_rows(const struct look *look, enum look_table table,
					 bool is_same_process)
{
	struct look_rows *rows = look_rows_new(look, table);

	if (is_same_process || table == TABLE_OF_TYPES)
		return rows;
	FOR_EACH(struct look_row, row, rows->rows) {
		uint32_t holder = table == TABLE_OF_HOLDERS
					  ? row->index
					  : look_holding(look, row->index)->holder;
		row->is_folded |=
			holder != NO_HOLDER && names_a_thread_by_id(look_holder(look, holder));
	}
	return rows;
}

/* Those that an earlier change added. They come last. */
static void drop_empty_rows(struct look *look)
{
	guint types = 0, holders = 0;

	while (look->holdings->len && !look_holding(look, look->holdings->len - 1)->blocks)
		g_array_set_size(look->holdings, look->holdings->len - 1);
	FOR_EACH(const struct holding, holding, look->holdings) {
		types = MAX(types, holding->type + 1);
		holders = MAX(holders, holding->holder == NO_HOLDER ? 0 : holding->holder + 1);
	}
	FOR_EACH(const struct branch, branch, look->branches) {
		types = MAX(types, branch->type + 1);
		holders = MAX(holders, branch->holder + 1);
	}
	while (look->types->len > types && !look_type(look, look->types->len - 1)->blocks)
		g_array_set_size(look->types, look->types->len - 1);
	while (look->holders->len > holders &&
	       !look_holder(look, look->holders->len - 1)->retained_blocks)
		g_array_set_size(look->holders, look->holders->len - 1);
}

/* `places` has, for the tables before this one, the look's index of each row of the base. */
static uint32_t add_gone(struct look *look, const struct look *base, enum look_table table,
			 uint32_t index, uint32_t *const *places)
{
	if (table == TABLE_OF_TYPES)
		return look_add_type_like(look, look_type(base, index));
	if (table == TABLE_OF_HOLDERS)
		return look_add_holder_like(look, look_holder(base, index));

	const struct holding *holding = look_holding(base, index);
	bool has_holder = holding->holder != NO_HOLDER;
	uint32_t type = places[TABLE_OF_TYPES][holding->type];
	uint32_t holder = has_holder ? places[TABLE_OF_HOLDERS][holding->holder] : NO_HOLDER;
	if (type == NO_TYPE || (has_holder && holder == NO_HOLDER))
		return UINT32_MAX;

	uint32_t added = look_add_holding(look, type, holder);
	look_holding(look, added)->older_blocks = NOT_MEASURED;
	look_holding(look, added)->older_bytes = NOT_MEASURED;
	return added;
}

static void add_gone_rows(struct look *look, const struct look *base, enum look_table table,
			  const struct look_rows *before, uint32_t **places)
{
	AUTO(look_rows_free) struct look_rows *now = look_rows_new(look, table);

	places[table] = g_new(uint32_t, before->rows->len + 1);
	FOR_EACH(const struct look_row, row, before->rows) {
		const struct look_row *same = look_rows_find(now, row->key);
		uint32_t place = same ? same->index : UINT32_MAX;
		if (row->blocks && counts_as_gone(row, now))
			place = add_gone(look, base, table, row->index, places);
		places[table][row->index] = place;
	}
}

static void set_change(struct growth *growth, int64_t blocks, int64_t bytes)
{
	growth->grown_blocks = blocks;
	growth->grown_bytes = bytes;
}

static void set_changes(struct look *look, enum look_table table, const struct look_rows *before,
			bool is_same_process)
{
	AUTO(look_rows_free) struct look_rows *now = comparable_rows(look, table, is_same_process);

	FOR_EACH(const struct look_row, row, now->rows) {
		const struct look_row *same = before ? look_rows_find(before, row->key) : NULL;
		if (same && !row->is_folded)
			set_change(row->growth, row->blocks - same->blocks,
				   row->bytes - same->bytes);
		else if (before && counts_as_gone(row, before))
			set_change(row->growth, row->blocks, row->bytes);
		else
			set_change(row->growth, NOT_MEASURED, NOT_MEASURED);
	}
}

/* A look at a running process can miss a pointer, as when a vector moves, and then finds no holder
 * for all that it led to. The next look must not take their return for growth, nor the reverse. */
static bool may_be_missed_pointer(const struct holding *holding, int64_t unheld_change,
				  const struct look *look, const struct look *base)
{
	int64_t change = holding->growth.grown_bytes;

	if (change == NOT_MEASURED || ABS(unheld_change) <= ABS(change) / NEGLIGIBLE_PARTS)
		return false;
	return change > 0 ? unheld_change < 0 && !base->stopped
			  : change < 0 && unheld_change > 0 && !look->stopped;
}

static void doubt_changes_of_holder(struct look *look, const struct look *base)
{
	g_autofree int64_t *unheld_change = g_new0(int64_t, look->types->len);
	g_autofree int64_t *doubted_bytes = g_new0(int64_t, look->holders->len);

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->holder != NO_HOLDER &&
		    look_holder(look, holding->holder)->root == ROOT_NONE &&
		    holding->growth.grown_bytes != NOT_MEASURED)
			unheld_change[holding->type] = holding->growth.grown_bytes;
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		int64_t unheld = unheld_change[holding->type];
		if (holding->holder == NO_HOLDER ||
		    !may_be_missed_pointer(holding, unheld, look, base))
			continue;
		doubted_bytes[holding->holder] +=
			MIN(ABS(unheld), ABS(holding->growth.grown_bytes));
		set_change(&holding->growth, NOT_MEASURED, NOT_MEASURED);
	}
	for (guint i = 0; i < look->holders->len; i++) {
		struct growth *growth = &look_holder(look, i)->growth;
		if (growth->grown_bytes != NOT_MEASURED &&
		    doubted_bytes[i] > ABS(growth->grown_bytes) / NEGLIGIBLE_PARTS)
			set_change(growth, NOT_MEASURED, NOT_MEASURED);
	}
}

static bool has_held_change(const struct look *look, const struct holding *holding)
{
	return holding->growth.grown_bytes != NOT_MEASURED && holding->holder != NO_HOLDER &&
	       look_holder(look, holding->holder)->root != ROOT_NONE;
}

/* Takes a holding's change out of it and its holder: as 0 if it `is_known` to be all a move. */
static void take_out_move(struct look *look, struct holding *holding, bool is_known)
{
	struct growth *own = &holding->growth, *sum = &look_holder(look, holding->holder)->growth;

	if (is_known)
		set_change(sum, figure_subtract(sum->grown_blocks, own->grown_blocks),
			   figure_subtract(sum->grown_bytes, own->grown_bytes));
	else if (sum->grown_bytes != NOT_MEASURED &&
		 ABS(own->grown_bytes) > ABS(sum->grown_bytes) / NEGLIGIBLE_PARTS)
		set_change(sum, NOT_MEASURED, NOT_MEASURED);
	set_change(own, is_known ? 0 : NOT_MEASURED, is_known ? 0 : NOT_MEASURED);
}

/* A block with two pointers to it, or with one that is passed around, has now this holder and now
 * that. So where one holder has lost all of a type and another has gained as much, neither change
 * can be trusted. A buffer or two of the very same size are the same ones. */
static void discount_moves(struct look *look)
{
	g_autofree struct holding **gainers = g_new0(struct holding *, look->types->len);

	FOR_EACH(struct holding, holding, look->holdings) {
		const struct holding *best = gainers[holding->type];
		if (has_held_change(look, holding) &&
		    holding->growth.grown_bytes > (best ? best->growth.grown_bytes : 0))
			gainers[holding->type] = holding;
	}
	FOR_EACH(struct holding, loser, look->holdings) {
		struct holding *gainer = gainers[loser->type];
		if (loser->blocks || !gainer || !has_held_change(look, loser))
			continue;

		int64_t lost = -loser->growth.grown_bytes, gained = gainer->growth.grown_bytes;
		if (gained < lost - lost / NEGLIGIBLE_PARTS || lost <= gained / NEGLIGIBLE_PARTS)
			continue;
		bool are_same = gained == lost && gainer->growth.grown_blocks <= FEW_BLOCKS &&
				gainer->growth.grown_blocks == -loser->growth.grown_blocks;
		take_out_move(look, gainer, are_same);
		take_out_move(look, loser, are_same);
		gainers[loser->type] = NULL;
	}
}

/* What the holder that has lost all of a type lost, and what its heirs gained. */
struct scattering {
	struct holding *loser;
	int64_t lost;
	int64_t gained;
};

static bool may_be_heir(const struct look *look, const struct holding *holding, int64_t lost)
{
	return lost && has_held_change(look, holding) &&
	       holding->growth.grown_bytes > lost / NEGLIGIBLE_PARTS &&
	       holding->growth.grown_bytes < lost;
}

/* Likewise if several holders share the gain, as they do for a list that moves under the look. */
static void discount_scatterings(struct look *look)
{
	g_autofree struct scattering *types = g_new0(struct scattering, look->types->len);

	FOR_EACH(struct holding, holding, look->holdings) {
		if (!holding->blocks && has_held_change(look, holding) &&
		    -holding->growth.grown_bytes > types[holding->type].lost)
			types[holding->type] =
				(struct scattering){ holding, -holding->growth.grown_bytes, 0 };
	}
	FOR_EACH(const struct holding, holding, look->holdings) {
		struct scattering *type = &types[holding->type];
		if (may_be_heir(look, holding, type->lost))
			type->gained = figure_add(type->gained, holding->growth.grown_bytes);
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		const struct scattering *type = &types[holding->type];
		if (type->gained >= type->lost - type->lost / NEGLIGIBLE_PARTS &&
		    (holding == type->loser || may_be_heir(look, holding, type->lost)))
			take_out_move(look, holding, false);
	}
}

/* Pages that come back from swap, or that a core leaves out, would pass for written ones. */
static int64_t filled_bytes(const struct look *look, const struct look *base)
{
	int64_t in_use =
		figure_subtract(look->resident.heap_in_use_bytes, base->resident.heap_in_use_bytes);

	if (base->resident.swapped_bytes || in_use == NOT_MEASURED)
		return 0;
	/* Blocks whose change is unknown may all be new. */
	FOR_EACH(const struct holding, holding, look->holdings) {
		int64_t grown = holding->growth.grown_bytes == NOT_MEASURED
					? holding->bytes
					: holding->growth.grown_bytes;
		if (in_use > 0 && grown > 0)
			in_use -= grown;
	}
	return MAX(in_use, 0);
}

bool look_set_growth(struct look *look, const struct look *base, bool is_same_process)
{
	bool is_alike =
		base && base->depth == look->depth && look_has_rows(base) == look_has_rows(look);
	uint32_t *places[LOOK_TABLES] = { 0 };

	set_change(&look->growth, figure_subtract(look->blocks, base ? base->blocks : NOT_MEASURED),
		   figure_subtract(look->bytes, base ? base->bytes : NOT_MEASURED));
	drop_empty_rows(look);
	for (enum look_table table = 0; table < LOOK_TABLES; table++) {
		AUTO(look_rows_free)
		struct look_rows *before =
			is_alike ? comparable_rows(base, table, is_same_process) : NULL;
		if (before)
			add_gone_rows(look, base, table, before, places);
		set_changes(look, table, before, is_same_process);
	}
	for (enum look_table table = 0; table < LOOK_TABLES; table++)
		g_free(places[table]);
	if (is_alike && look->depth == LOOK_HOLDERS) {
		doubt_changes_of_holder(look, base);
		discount_moves(look);
		discount_scatterings(look);
	}
	look->filled_bytes = is_alike && is_same_process ? filled_bytes(look, base) : 0;
	return is_alike;
}
