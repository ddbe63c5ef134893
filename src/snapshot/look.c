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

static uint32_t largest_under(const struct look *look, uint32_t holder, uint32_t parent)
{
	uint32_t largest = NO_BRANCH;

	for (uint32_t i = parent + 1; i < look->branches->len; i++) {
		const struct branch *branch = look_branch(look, i);
		if (branch->holder == holder && branch->parent == parent &&
		    (largest == NO_BRANCH ||
		     branch->retained_bytes > look_branch(look, largest)->retained_bytes))
			largest = i;
	}
	return largest;
}

uint32_t look_pile_of(const struct look *look, uint32_t holder)
{
	uint32_t pile = largest_under(look, holder, NO_BRANCH);

	for (uint32_t next; pile != NO_BRANCH; pile = next) {
		next = largest_under(look, holder, pile);
		if (next == NO_BRANCH ||
		    (double)look_branch(look, next)->retained_bytes <
			    PILE_SHARE * (double)look_branch(look, pile)->retained_bytes)
			break;
	}
	return pile;
}
