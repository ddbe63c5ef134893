#include "profile/kind_count.h"

#define CLASSES_PER_DOUBLING 16

/* Its key is a hash, since a table's keys have 64 bits. */
struct share_entry {
	uint64_t key;
	struct kind_share share;
};

struct kind_tables {
	struct allowance allowance;
	struct table levels;
	struct table shares;
};

unsigned kind_class_of_size(uint64_t usable_bytes)
{
	unsigned shift = g_bit_storage(usable_bytes / (2ULL * CLASSES_PER_DOUBLING) * 2) - 1;
	return shift * CLASSES_PER_DOUBLING + (unsigned)(usable_bytes >> shift);
}

struct kind_count *kind_count_empty(void)
{
	struct kind_count *count = g_atomic_rc_box_new0(struct kind_count);

	count->levels = ARRAY_OF(struct kind_level);
	count->shares = ARRAY_OF(struct kind_share);
	count->tables = NEW(struct kind_tables, .allowance.limit_bytes = UINT64_MAX);
	table_init(&count->tables->levels, sizeof(struct kind_level), &count->tables->allowance);
	table_init(&count->tables->shares, sizeof(struct share_entry), &count->tables->allowance);
	return count;
}

void kind_count_add_level(struct kind_count *count, struct kind_level part)
{
	bool added;
	struct kind_level *level = table_insert(&count->tables->levels, part.kind, &added);

	if (added)
		*level = (struct kind_level){ .kind = part.kind };
	level->bytes += part.bytes;
	level->tracked_bytes += part.tracked_bytes;
	level->blocks += part.blocks;
	level->variance += part.variance;
}

void kind_share_add(struct kind_share *sum, const struct kind_share *part)
{
	sum->bytes += part->bytes;
	sum->asked_bytes += part->asked_bytes;
	sum->variance += part->variance;
	sum->blocks += part->blocks;
	sum->new_blocks += part->new_blocks;
	sum->twice_held_blocks += part->twice_held_blocks;
	sum->fresh_blocks += part->fresh_blocks;
	sum->stale_blocks += part->stale_blocks;
}

void kind_count_add_share(struct kind_count *count, const struct kind_share *part)
{
	bool added;
	struct share_entry *entry =
		table_insert(&count->tables->shares, table_hash(part->stack) ^ part->kind, &added);

	if (added)
		entry->share = (struct kind_share){ .stack = part->stack, .kind = part->kind };
	kind_share_add(&entry->share, part);
}

static int levels_by_bytes(const void *left, const void *right)
{
	const struct kind_level *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes);
}

static int levels_by_kind(const void *left, const void *right)
{
	const struct kind_level *a = left, *b = right;
	return COMPARE(a->kind, b->kind);
}

static int shares_by_bytes(const void *left, const void *right)
{
	const struct kind_share *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes);
}

static int shares_by_stack(const void *left, const void *right)
{
	const struct kind_share *a = left, *b = right;
	return COMPARE(a->stack, b->stack) ?: COMPARE(a->kind, b->kind);
}

static void keep_largest(GArray **rows, GCompareFunc by_bytes, GCompareFunc in_order)
{
	g_autoptr(GArray) all = *rows;
	guint length = MIN(all->len, KIND_COUNT_MOST_ROWS);

	g_array_sort(all, by_bytes);
	*rows = g_array_sized_new(FALSE, FALSE, g_array_get_element_size(all), length);
	g_array_sort(g_array_append_vals(*rows, all->data, length), in_order);
}

static void free_tables(struct kind_tables *tables)
{
	table_clear(&tables->levels);
	table_clear(&tables->shares);
	g_free(tables);
}

void kind_count_finish(struct kind_count *count)
{
	for (struct kind_level *each = NULL; (each = table_next(&count->tables->levels, each));)
		g_array_append_val(count->levels, *each);
	keep_largest(&count->levels, levels_by_bytes, levels_by_kind);
	/* Without its level, a kind would seem to have lost no older blocks. */
	for (struct share_entry *each = NULL; (each = table_next(&count->tables->shares, each));) {
		if (kind_count_has_level(count, each->share.kind, &(guint){ 0 }))
			g_array_append_val(count->shares, each->share);
	}
	g_clear_pointer(&count->tables, free_tables);
	count->list = NULL;
	keep_largest(&count->shares, shares_by_bytes, shares_by_stack);
}

struct kind_count *kind_count_sum(const GPtrArray *counts)
{
	struct kind_count *sum = kind_count_empty();

	FOR_EACH_POINTER(const struct kind_count, count, counts) {
		sum->time_ns = MAX(sum->time_ns, count->time_ns);
		sum->took_ns = MAX(sum->took_ns, count->took_ns);
		FOR_EACH(const struct kind_level, level, count->levels)
			kind_count_add_level(sum, *level);
		FOR_EACH(const struct kind_share, share, count->shares)
			kind_count_add_share(sum, share);
	}
	kind_count_finish(sum);
	return sum;
}

struct kind_count *kind_count_ref(struct kind_count *count)
{
	return g_atomic_rc_box_acquire(count);
}

static void clear_count(void *data)
{
	struct kind_count *count = data;

	g_clear_pointer(&count->tables, free_tables);
	g_array_unref(count->levels);
	g_array_unref(count->shares);
}

void kind_count_unref(struct kind_count *count)
{
	if (count)
		g_atomic_rc_box_release_full(count, clear_count);
}

uint64_t kind_count_bytes(const struct kind_count *count)
{
	return sizeof(*count) + count->levels->len * sizeof(struct kind_level) +
	       count->shares->len * sizeof(struct kind_share);
}

static guint first_not_before(GArray *rows, const void *wanted, GCompareFunc in_order)
{
	size_t row_bytes = g_array_get_element_size(rows);
	guint low = 0;

	for (guint high = rows->len; low < high;) {
		guint middle = low + (high - low) / 2;
		if (in_order(rows->data + middle * row_bytes, wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

guint kind_count_find_level(const struct kind_count *count, uint64_t kind)
{
	return first_not_before(count->levels, &(struct kind_level){ .kind = kind },
				levels_by_kind);
}

bool kind_count_has_level(const struct kind_count *count, uint64_t kind, guint *index)
{
	*index = kind_count_find_level(count, kind);
	return *index < count->levels->len && kind_count_level(count, *index)->kind == kind;
}

guint kind_count_find_share(const struct kind_count *count, uint64_t stack, uint64_t kind)
{
	return first_not_before(count->shares, &(struct kind_share){ .stack = stack, .kind = kind },
				shares_by_stack);
}
