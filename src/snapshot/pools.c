#include "snapshot/pools.h"

#include "base/clock.h"
#include "snapshot/warning.h"

#define ARENA_BYTES (1 << 20)
#define OLD_ARENA_BYTES (256 << 10) /* up to 3.9 */
#define MOST_POOLED_BYTES 512

bool pools_are_untracked(const struct process_snapshot *process)
{
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (warning->kind == WARNING_SMALL_OBJECTS)
			return true;
	}
	return false;
}

static bool are_counted_by_look(const struct process_snapshot *process)
{
	if (!pools_are_untracked(process) || !process->look)
		return false;
	FOR_EACH(const struct arena_stats, arena, process->look->arenas) {
		if (g_str_equal(arena->allocator, PYMALLOC_NAME))
			return true;
	}
	return false;
}

static bool is_interpreter_file(const char *name)
{
	const char *rest = name + (g_str_has_prefix(name, "lib") ? strlen("lib") : 0);

	return g_str_equal(rest, "python") || g_str_has_prefix(rest, "python3") ||
	       g_str_has_prefix(rest, "platform-python");
}

/* For a program that has the interpreter linked in. An extension's own start is PyInit_NAME. */
static bool is_interpreter_function(const char *function)
{
	return function &&
	       (g_str_has_prefix(function, "_Py") ||
		(g_str_has_prefix(function, "Py") && !g_str_has_prefix(function, "PyInit_")));
}

bool location_is_in_cpython(const struct location *location)
{
	const char *name = basename(location->module->path);

	return is_interpreter_file(name) ||
	       (!strstr(name, ".so") &&
		is_interpreter_function(location->symbols[location->symbol_count - 1].function));
}

/* Whether the interpreter comes right after the C library, so that no extension made the call. */
static bool is_from_interpreter(const struct process_snapshot *process, uint32_t node)
{
	const struct code_module *innermost = NULL;

	for (; node != NO_NODE; node = process_node(process, node)->caller) {
		const struct location *location =
			process_location(process, process_node(process, node)->location);
		if (location->symbols[0].language == LANGUAGE_PYTHON ||
		    location_is_in_cpython(location))
			return true;
		if (innermost && location->module != innermost)
			return false;
		innermost = location->module;
	}
	return false;
}

/* pymalloc writes to each page of a pool before it hands out what is there. */
bool touch_is_of_counted_pools(const struct process_snapshot *process,
			       const struct touch_stats *touch)
{
	if (touch->node == NO_NODE || !are_counted_by_look(process))
		return false;
	return location_is_in_cpython(
		process_location(process, process_node(process, touch->node)->location));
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

	if (!are_counted_by_look(process))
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

	if (!are_counted_by_look(process) || look->time_ns <= look->first_look_ns)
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
