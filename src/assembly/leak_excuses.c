#include "assembly/leak_excuses.h"

#include "leaks/frame_aliases.h"
#include "leaks/suppressions.h"
#include "modules/modules.h"

struct matcher {
	const struct process_snapshot *process;
	const GArray *code;
	GPtrArray *patterns; /* borrowed, and without the built-in ones */
	GHashTable *aliases; /* by struct code_module; NULL for one that is no longer mapped */
	GHashTable *frames;  /* whether each location matches */
	GHashTable *callees; /* likewise, what it calls */
};

static void close_names(void *names)
{
	if (names)
		frame_aliases_close(names);
}

/* NULL also if there is no pattern to match them with. */
static struct frame_aliases *names_of(struct matcher *matcher, const struct code_module *wanted)
{
	void *names = NULL;

	if (!matcher->patterns->len ||
	    g_hash_table_lookup_extended(matcher->aliases, wanted, NULL, &names))
		return names;
	FOR_EACH(const struct code_range, range, matcher->code) {
		const struct module *module = range->module;
		if (!names && g_str_equal(module->file.path, wanted->path) &&
		    module_is_intact(module))
			names = frame_aliases_open(&module->file);
	}
	g_hash_table_insert(matcher->aliases, (void *)wanted, names);
	return names;
}

static bool frame_matches(struct matcher *matcher, const struct location *location)
{
	if (suppressions_built_in_cover(location) ||
	    suppressions_cover(matcher->patterns, location))
		return true;

	g_autoptr(GPtrArray) aliases = g_ptr_array_new_with_free_func(g_free);
	const struct frame_aliases *names = names_of(matcher, location->module);
	if (names)
		frame_aliases_add(names, location->offset, aliases);
	return suppressions_cover_any(matcher->patterns, aliases);
}

static bool callee_matches(struct matcher *matcher, const struct location *location)
{
	g_autoptr(GPtrArray) callees = g_ptr_array_new_with_free_func(g_free);
	struct frame_aliases *names = names_of(matcher, location->module);

	if (names)
		frame_aliases_add_callees(names, location->offset, callees);
	return suppressions_cover_any(matcher->patterns, callees);
}

static bool test_once(struct matcher *matcher, GHashTable *results, const struct location *location,
		      bool (*test)(struct matcher *, const struct location *))
{
	void *result;

	if (!g_hash_table_lookup_extended(results, location, NULL, &result)) {
		result = GINT_TO_POINTER(test(matcher, location));
		g_hash_table_insert(results, (void *)location, result);
	}
	return result;
}

static bool is_operator_new(const struct location *location)
{
	const char *function = location->symbols[location->symbol_count - 1].function;
	return function && g_str_has_prefix(function, "operator new");
}

/* LeakSanitizer's stacks begin one frame deeper than ours, in the allocator. To it, operator new is
 * an allocator, and not a caller of malloc. */
static bool stack_is_excused(struct matcher *matcher, uint32_t first)
{
	bool is_innermost = true;

	for (uint32_t node = first; node != NO_NODE;) {
		const struct stack_node *frame = process_node(matcher->process, node);
		const struct location *location =
			process_location(matcher->process, frame->location);

		if (test_once(matcher, matcher->frames, location, frame_matches))
			return true;
		if (is_innermost && !is_operator_new(location)) {
			if (suppressions_cover_caller(location) ||
			    test_once(matcher, matcher->callees, location, callee_matches))
				return true;
			is_innermost = false;
		}
		node = frame->caller;
	}
	return false;
}

bool *leak_excuses_find(const struct leak_outcome *outcome, const GPtrArray *patterns,
			const struct process_snapshot *process)
{
	const struct reach *reach = outcome->reach;
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, close_names);
	g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) callees = g_hash_table_new(NULL, NULL);
	struct matcher matcher = { process, outcome->code, all, names, frames, callees };
	g_autofree bool *is_tested = g_new0(bool, reach->stacks->len);
	bool *is_excused = g_new0(bool, reach->stacks->len);

	g_ptr_array_extend(all, outcome->suppressions, NULL, NULL);
	if (patterns)
		g_ptr_array_extend(all, (GPtrArray *)patterns, NULL, NULL);
	FOR_EACH(const struct lost_block, lost, reach->lost) {
		uint32_t stack = lost->stack;
		uint32_t node = g_array_index(reach->stacks, struct stack_leaks, stack).node;
		if (!is_tested[stack])
			is_excused[stack] = stack_is_excused(&matcher, node);
		is_tested[stack] = true;
	}
	return is_excused;
}
