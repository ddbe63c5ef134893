#include "snapshot/pools.h"

#include "base/clock.h"
#include "snapshot/warning.h"

#define ARENA_BYTES (1 << 20)
#define OLD_ARENA_BYTES (256 << 10) /* up to 3.9 */
#define MOST_POOLED_BYTES 512

static bool has_untracked_pools(const struct process_snapshot *process)
{
	bool is_untracked = false;

	FOR_EACH(const struct warning, warning, process->warnings)
		is_untracked |= warning->kind == WARNING_SMALL_OBJECTS;
	if (!is_untracked || !process->look)
		return false;
	FOR_EACH(const struct arena_stats, arena, process->look->arenas) {
		if (g_str_equal(arena->allocator, PYMALLOC_NAME))
			return true;
	}
	return false;
}

/* Whether Python code comes right after the C library, so that no extension made the call. */
static bool is_from_interpreter(const struct process_snapshot *process, uint32_t node)
{
	const struct code_module *innermost = NULL;

	for (; node != NO_NODE; node = process_node(process, node)->caller) {
		const struct location *location =
			process_location(process, process_node(process, node)->location);
		if (location->symbols[0].language == LANGUAGE_PYTHON)
			return true;
		if (innermost && location->module != innermost)
			return false;
		innermost = location->module;
	}
	return false;
}

bool mapping_is_of_arenas(const struct process_snapshot *process,
			  const struct mapping_stats *mapping)
{
	return mapping->kind == MAPPING_ANONYMOUS &&
	       (mapping->live_bytes == mapping->count * ARENA_BYTES ||
		mapping->live_bytes == mapping->count * OLD_ARENA_BYTES) &&
	       is_from_interpreter(process, mapping->node);
}

void pools_withdraw_mappings(struct process_snapshot *process)
{
	guint kept = 0;

	if (!has_untracked_pools(process))
		return;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		if (mapping_is_of_arenas(process, mapping))
			process->filter.hidden_mapped_bytes += mapping->live_bytes;
		else
			g_array_index(process->mappings, struct mapping_stats, kept++) = *mapping;
	}
	g_array_set_size(process->mappings, kept);
}

int64_t pools_bytes_per_hour(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	double rate = 0;

	if (!has_untracked_pools(process) || look->time_ns <= look->first_look_ns)
		return 0;

	double hours = (double)(look->time_ns - look->first_look_ns) / NS_PER_HOUR;
	FOR_EACH(const struct type_stats, type, look->types) {
		const struct growth *growth = &type->growth;
		if ((type->kind != TYPE_PYTHON && type->kind != TYPE_CONTAINER) ||
		    growth->grown_blocks <= 0 ||
		    growth->grown_bytes / growth->grown_blocks > MOST_POOLED_BYTES)
			continue;
		rate += growth->trend.verdict == VERDICT_UNKNOWN
				? (double)growth->grown_bytes / hours
				: (double)growth->trend.bytes_per_hour;
	}
	return (int64_t)CLAMP(rate, 0, 0x1p62);
}
