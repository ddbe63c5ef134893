#include <criterion/criterion.h>
#include <glib.h>

#include "base/table.h"

#define KEYS 200000 /* enough for shards to split */

struct entry {
	uint64_t key;
	uint64_t value;
};

static bool count_visit(void *entry, void *visits)
{
	((uint8_t *)visits)[((struct entry *)entry)->key]++;
	return true;
}

/* Inserts or removes random keys, and returns how often the table disagreed with `present`. */
static int stir(struct table *table, bool *present, GRand *random, double share_inserted)
{
	int wrong = 0;

	for (int i = 0; i < 3 * KEYS; i++) {
		uint64_t key = g_rand_int_range(random, 0, KEYS);
		struct entry *entry = table_find(table, key);
		wrong += present[key] ? !entry || entry->value != ~key : entry != NULL;

		present[key] = g_rand_double(random) < share_inserted;
		if (present[key]) {
			bool added;
			((struct entry *)table_insert(table, key, &added))->value = ~key;
			wrong += added != !entry;
		} else if (entry) {
			table_remove(table, entry);
		}
	}
	return wrong;
}

Test(table, it_agrees_with_an_array_as_it_grows_and_shrinks)
{
	struct allowance allowance = { .limit_bytes = UINT64_MAX };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree bool *present = g_new0(bool, KEYS);
	struct table table;

	table_init(&table, sizeof(struct entry), &allowance);
	cr_expect_eq(stir(&table, present, random, 0.9), 0);
	uint64_t full_bytes = allowance.used_bytes;
	cr_expect_eq(stir(&table, present, random, 0.01), 0);
	cr_expect_lt(allowance.used_bytes, full_bytes / 4);
	cr_expect_eq(stir(&table, present, random, 0.5), 0);
	table_clear(&table);
	cr_expect_eq(allowance.used_bytes, 0);
}

Test(table, a_walk_meets_no_key_twice_while_shards_split)
{
	struct allowance allowance = { .limit_bytes = UINT64_MAX };
	g_autofree uint8_t *visits = g_new0(uint8_t, 4 * KEYS);
	struct table table;
	uint64_t next = 0;
	bool added;

	table_init(&table, sizeof(struct entry), &allowance);
	while (next < KEYS)
		table_insert(&table, next++, &added);
	for (struct table_cursor cursor = { 0 }; !cursor.done;) {
		table_walk(&table, &cursor, count_visit, visits);
		for (int i = 0; i < KEYS / 40 && next < 4ULL * KEYS; i++)
			table_insert(&table, next++, &added);
	}

	int wrong = 0;
	for (uint64_t key = 0; key < next; key++)
		wrong += key < KEYS ? visits[key] != 1 : visits[key] > 1;
	cr_expect_eq(wrong, 0);
	table_clear(&table);
}

Test(table, next_meets_each_key_once_in_every_shard)
{
	struct allowance allowance = { .limit_bytes = UINT64_MAX };
	g_autofree uint8_t *visits = g_new0(uint8_t, KEYS);
	struct table table;
	bool added;

	table_init(&table, sizeof(struct entry), &allowance);
	cr_expect_null(table_next(&table, NULL));
	for (uint64_t key = 0; key < KEYS; key++)
		table_insert(&table, key, &added);
	cr_assert_gt(table.depth, 0);
	for (const struct entry *entry = NULL; (entry = table_next(&table, entry));)
		visits[entry->key]++;

	int wrong = 0;
	for (uint64_t key = 0; key < KEYS; key++)
		wrong += visits[key] != 1;
	cr_expect_eq(wrong, 0);
	table_clear(&table);
}

static bool is_odd(void *entry, void *context G_GNUC_UNUSED)
{
	return ((struct entry *)entry)->key % 2;
}

Test(table, a_walk_removes_just_what_is_not_kept_in_short_steps)
{
	struct allowance allowance = { .limit_bytes = UINT64_MAX };
	struct table table;
	size_t longest = 0, visited = 0;
	bool added;

	table_init(&table, sizeof(struct entry), &allowance);
	for (uint64_t key = 0; key < KEYS; key++)
		table_insert(&table, key, &added);
	for (struct table_cursor cursor = { 0 }; !cursor.done;) {
		size_t step = table_walk(&table, &cursor, is_odd, NULL);
		longest = MAX(longest, step);
		visited += step;
	}

	int wrong = 0;
	for (uint64_t key = 0; key < KEYS; key++)
		wrong += (table_find(&table, key) != NULL) != key % 2;
	cr_expect_eq(wrong, 0);
	cr_expect_eq(visited, KEYS);
	cr_expect_lt(longest, 4096);
	table_clear(&table);
}
