#include "look/kinds.h"

#include "look/probable.h"
#include "snapshot/free_lists.h"

#define MARK_BITS_PER_ROOT 16
#define MOST_MARK_BYTES (2 << 20)

static bool has_bit(const uint8_t *bits, uint64_t index)
{
	return bits[index / 8] >> index % 8 & 1;
}

static void set_bit(uint8_t *bits, uint64_t index)
{
	bits[index / 8] |= 1U << index % 8;
}

void root_marks_clear(struct root_marks *marks)
{
	g_clear_pointer(&marks->bits, g_bytes_unref);
}

uint8_t *look_kinds_age_pointers(struct look_kinds *kinds, const struct graph *graph,
				 const struct block_table *table)
{
	size_t bytes = (size_t)graph->roots->len * MARK_BITS_PER_ROOT / 8 + 1, old_bytes = 0;
	const uint8_t *before =
		kinds->marks.bits ? g_bytes_get_data(kinds->marks.bits, &old_bytes) : NULL;
	uint8_t *ages = g_malloc0(table->count / 4 + 1);

	bytes = MIN(bytes, MOST_MARK_BYTES);
	uint8_t *marks = g_malloc0(bytes);
	FOR_EACH(const struct root_pointer, pointer, graph->roots) {
		/* Any block that was just allocated may have left its address on a stack. */
		if (root_kind(pointer->root) != ROOT_GLOBAL &&
		    root_kind(pointer->root) != ROOT_UNTRACKED)
			continue;
		uint64_t hash = table_hash(table_hash(pointer->root) ^
					   block_address(&table->blocks[pointer->block]));
		set_bit(marks, hash % (8 * bytes));
		bool is_old = before && has_bit(before, hash % (8 * old_bytes));
		set_bit(ages, 2ULL * pointer->block + is_old);
	}
	root_marks_clear(&kinds->marks);
	kinds->marks.bits = g_bytes_new_take(marks, bytes);
	return ages;
}

/* The names of text and of plain sizes depend on what a block has in it just now. */
static struct counted_block family_of(const struct look *look, const struct holding *holding)
{
	const struct type_stats *type = look_type(look, holding->type);
	const struct holder_stats *holder = look_holder(look, holding->holder);
	bool is_named = type->kind != TYPE_TEXT && type->kind != TYPE_SIZE;

	return (struct counted_block){
		.family = (uint64_t)g_str_hash(holder->name) << 32 |
			  (is_named ? g_str_hash(type->name) : 0),
		.is_fresh = is_named && !free_lists_have_type(type->name),
	};
}

static bool is_twice_held(const uint8_t *pointer_ages, uint32_t index)
{
	return has_bit(pointer_ages, 2ULL * index) && has_bit(pointer_ages, 2ULL * index + 1);
}

/* A variable that has a stack's newest block has moved on since the list was made. Returns the
 * listed block that it had then, if there is just one size that this can be said of. */
static const struct listed_block *newest_twice_held(const struct block_table *table,
						    const struct block_list *tracked,
						    const uint8_t *pointer_ages)
{
	const struct listed_block *newest = NULL;
	uint64_t bytes = 0;

	for (uint32_t index = 0; index < table->count; index++) {
		if (!is_twice_held(pointer_ages, index))
			continue;
		if (bytes && bytes != block_bytes(&table->blocks[index]))
			return NULL;
		bytes = block_bytes(&table->blocks[index]);
	}
	for (const struct listed_block *one = tracked->blocks;
	     bytes && one < tracked->blocks + tracked->count; one++) {
		if (newest && one->born_ns < newest->born_ns)
			continue;
		uint32_t index = probable_block_of(table, one);
		if (index != NO_BLOCK && block_bytes(&table->blocks[index]) == bytes)
			newest = one;
	}
	return newest;
}

void look_kinds_count(struct look_kinds *kinds, const struct look *look,
		      const struct block_table *table, const uint32_t *holding_of,
		      const struct block_list *tracked, const uint8_t *pointer_ages)
{
	g_autofree struct counted_block *families =
		g_new(struct counted_block, look->holdings->len);
	g_autofree uint8_t *is_counted = g_malloc0(table->count / 8 + 1);
	struct kind_count *count = kind_count_new(tracked);
	const struct listed_block *newest = newest_twice_held(table, tracked, pointer_ages);

	for (guint i = 0; i < look->holdings->len; i++)
		families[i] = family_of(look, look_holding(look, i));
	count->previous_ns = kinds->marks.time_ns;
	for (const struct listed_block *one = tracked->blocks;
	     one < tracked->blocks + tracked->count; one++) {
		uint32_t index = probable_block_of(table, one);
		if (index == NO_BLOCK || has_bit(is_counted, index) ||
		    holding_of[index] == NOT_JOINED)
			continue;
		struct counted_block block = families[holding_of[index]];
		block.usable_bytes = block_bytes(&table->blocks[index]);
		block.tracked = one;
		block.has_new_pointer = has_bit(pointer_ages, 2ULL * index) || one == newest;
		block.has_old_pointer = has_bit(pointer_ages, 2ULL * index + 1);
		set_bit(is_counted, index);
		kind_count_add(count, block);
	}
	for (uint32_t index = 0; index < table->count; index++) {
		if (has_bit(is_counted, index) || holding_of[index] == NOT_JOINED)
			continue;
		struct counted_block block = families[holding_of[index]];
		block.usable_bytes = block_bytes(&table->blocks[index]);
		kind_count_add(count, block);
	}
	kind_count_finish(count);
	kinds->marks.time_ns = tracked->now_ns;
	kinds->count = count;
}
