#include "snapshot/look.h"

#define PILE_SHARE 0.7

static void set_unmeasured(void *figures, size_t size_bytes)
{
	for (size_t i = 0; i < size_bytes / sizeof(int64_t); i++)
		((int64_t *)figures)[i] = NOT_MEASURED;
}

struct look *look_new(void)
{
	struct look *look = g_atomic_rc_box_new(struct look);

	*look = (struct look){
		.looks = 1,
		.rss_bytes = NOT_MEASURED,
		.blocks = NOT_MEASURED,
		.bytes = NOT_MEASURED,
		.growth = UNKNOWN_GROWTH,
		.rss_trend = UNKNOWN_TREND,
		.arenas = ARRAY_OF(struct arena_stats),
		.types = ARRAY_OF(struct type_stats),
		.holders = ARRAY_OF(struct holder_stats),
		.holdings = ARRAY_OF(struct holding),
		.branches = ARRAY_OF(struct branch),
		.warnings = warnings_new(),
		.names = g_string_chunk_new(1024),
	};
	set_unmeasured(&look->resident, sizeof(look->resident));
	set_unmeasured(&look->cgroup, sizeof(look->cgroup));
	return look;
}

struct look *look_copy(const struct look *look)
{
	struct look *copy = g_atomic_rc_box_new(struct look);

	*copy = *look;
	copy->arenas = g_array_copy(look->arenas);
	copy->types = g_array_copy(look->types);
	copy->holders = g_array_copy(look->holders);
	copy->holdings = g_array_copy(look->holdings);
	copy->branches = g_array_copy(look->branches);
	copy->warnings = warnings_new();
	warnings_add_all(copy->warnings, look->warnings);
	copy->names = g_string_chunk_new(1024);
	FOR_EACH(struct arena_stats, arena, copy->arenas)
		arena->allocator = look_keep_name(copy, arena->allocator);
	FOR_EACH(struct type_stats, type, copy->types) {
		type->name = look_keep_name(copy, type->name);
		for (size_t i = 0; i < G_N_ELEMENTS(type->peeks); i++)
			type->peeks[i] = look_keep_name(copy, type->peeks[i]);
	}
	FOR_EACH(struct holder_stats, holder, copy->holders) {
		holder->name = look_keep_name(copy, holder->name);
		holder->module = look_keep_name(copy, holder->module);
	}
	return copy;
}

struct look *look_ref(struct look *look)
{
	return g_atomic_rc_box_acquire(look);
}

static void clear_look(void *data)
{
	struct look *look = data;

	g_array_unref(look->arenas);
	g_array_unref(look->types);
	g_array_unref(look->holders);
	g_array_unref(look->holdings);
	g_array_unref(look->branches);
	g_array_unref(look->warnings);
	g_string_chunk_free(look->names);
}

void look_unref(struct look *look)
{
	if (look)
		g_atomic_rc_box_release_full(look, clear_look);
}

const char *look_keep_name(struct look *look, const char *name)
{
	return name ? g_string_chunk_insert_const(look->names, name) : NULL;
}

uint32_t *look_piles(const struct look *look)
{
	const guint holders = look->holders->len;
	/* The largest branch right under each holder, and then under each branch. */
	uint32_t *largest = g_new0(uint32_t, holders + look->branches->len + 1);

	for (guint i = 0; i <= holders + look->branches->len; i++)
		largest[i] = NO_BRANCH;
	for (uint32_t i = 0; i < look->branches->len; i++) {
		const struct branch *branch = look_branch(look, i);
		uint32_t *best = &largest[branch->parent == NO_BRANCH ? branch->holder
								      : holders + branch->parent];
		if (*best == NO_BRANCH ||
		    branch->retained_bytes > look_branch(look, *best)->retained_bytes)
			*best = i;
	}
	for (uint32_t *pile = largest; pile < largest + holders; pile++) {
		for (uint32_t next;
		     *pile != NO_BRANCH && (next = largest[holders + *pile]) != NO_BRANCH;
		     *pile = next) {
			if ((double)look_branch(look, next)->retained_bytes <
			    PILE_SHARE * (double)look_branch(look, *pile)->retained_bytes)
				break;
		}
	}
	return largest;
}

uint32_t look_pile_of(const struct look *look, uint32_t holder)
{
	g_autofree uint32_t *piles = look_piles(look);
	return holder < look->holders->len ? piles[holder] : NO_BRANCH;
}

struct sort_key {
	int64_t bytes;
	const char *name;
	uint32_t index;
};

static int by_bytes_then_name(const void *left, const void *right)
{
	const struct sort_key *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

/* Returns the new index of each row. */
static uint32_t *sort_rows(GArray *rows, size_t bytes_offset, size_t name_offset)
{
	size_t row_bytes = g_array_get_element_size(rows);
	g_autoptr(GArray) unsorted = g_array_copy(rows);
	g_autoptr(GArray) keys = ARRAY_OF(struct sort_key);
	uint32_t *places = g_new(uint32_t, rows->len + 1);

	for (uint32_t i = 0; i < rows->len; i++) {
		const char *row = rows->data + i * row_bytes;
		struct sort_key key = { G_STRUCT_MEMBER(int64_t, row, bytes_offset),
					G_STRUCT_MEMBER(const char *, row, name_offset), i };
		g_array_append_val(keys, key);
	}
	g_array_sort(keys, by_bytes_then_name);
	for (uint32_t i = 0; i < keys->len; i++) {
		uint32_t old = g_array_index(keys, struct sort_key, i).index;
		memcpy(rows->data + i * row_bytes, unsorted->data + old * row_bytes, row_bytes);
		places[old] = i;
	}
	return places;
}

static int by_bytes_then_rows(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->type, b->type) ?: COMPARE(a->holder, b->holder);
}

void look_sort(struct look *look)
{
	g_autofree uint32_t *types = sort_rows(look->types, offsetof(struct type_stats, bytes),
					       offsetof(struct type_stats, name));
	g_autofree uint32_t *holders =
		sort_rows(look->holders, offsetof(struct holder_stats, retained_bytes),
			  offsetof(struct holder_stats, name));

	FOR_EACH(struct holding, holding, look->holdings) {
		holding->type = types[holding->type];
		if (holding->holder != NO_HOLDER)
			holding->holder = holders[holding->holder];
	}
	FOR_EACH(struct branch, branch, look->branches) {
		branch->type = types[branch->type];
		branch->holder = holders[branch->holder];
	}
	g_array_sort(look->holdings, by_bytes_then_rows);
}

struct trend process_rss_trend(const struct process_snapshot *process)
{
	if (process->memory.rss_trend.verdict != VERDICT_UNKNOWN)
		return process->memory.rss_trend;
	return process->look ? process->look->rss_trend : UNKNOWN_TREND;
}

const char *type_kind_name(enum type_kind kind)
{
	static const char *const names[] = {
		[TYPE_CLASS] = "class", [TYPE_CONTAINER] = "container", [TYPE_TEXT] = "text",
		[TYPE_SIZE] = "size",	[TYPE_PYTHON] = "python",
	};
	return names[kind];
}

const char *look_depth_name(enum look_depth depth)
{
	static const char *const names[] = {
		[LOOK_PAGES] = "pages", [LOOK_TYPES] = "types", [LOOK_HOLDERS] = "holders"
	};
	return names[depth];
}
