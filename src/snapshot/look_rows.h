/* snapshot/look_rows.h: a look's types, holders or holdings in one form, with keys that match them
 * to those of another look. */
#pragma once
#include "snapshot/look.h"

enum look_table {
	TABLE_OF_TYPES,
	TABLE_OF_HOLDERS,
	TABLE_OF_HOLDINGS,
	LOOK_TABLES,
};

struct look_row {
	char *key;
	uint32_t index; /* in the look */
	bool is_folded; /* what it stands for differs from look to look */
	int64_t blocks;
	int64_t bytes;
	int64_t untouched_bytes; /* as in a holding */
	struct growth *growth;	 /* the look's own, until a row is added to that table */
};

struct look_rows {
	GArray *rows; /* struct look_row, in the look's order */
	GHashTable *by_key;
	int64_t hidden_bytes; /* the most that a row can have which was folded away; or 0 */
};

struct look_rows *look_rows_new(const struct look *look, enum look_table table);
void look_rows_free(struct look_rows *rows);
DEFINE_AUTO(struct look_rows, look_rows_free)

static inline const struct look_row *look_rows_find(const struct look_rows *rows, const char *key)
{
	return g_hash_table_lookup(rows->by_key, key);
}

/* False if no allocator was read, or only its totals were asked for. */
static inline bool look_has_rows(const struct look *look)
{
	return look->depth != LOOK_PAGES && (look->types->len || look->blocks == 0);
}

/* Each appends a row that is named as one of another look is, with no blocks and no growth, and
 * returns its index. */
uint32_t look_add_type_like(struct look *look, const struct type_stats *type);
uint32_t look_add_holder_like(struct look *look, const struct holder_stats *holder);
uint32_t look_add_holding(struct look *look, uint32_t type, uint32_t holder);
