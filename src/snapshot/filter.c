#include "snapshot/filter.h"

#include "snapshot/figures.h"

struct stack_matcher {
	uint32_t node_count;
	bool matches[]; /* the node, or one of its callers */
};

struct stack_matcher *stack_matcher_new(const struct process_snapshot *process,
					bool (*test)(uint32_t location, void *context),
					void *context)
{
	g_autofree bool *passes = g_new(bool, process->locations->len);
	for (guint i = 0; i < process->locations->len; i++)
		passes[i] = test(i, context);

	struct stack_matcher *matcher = g_malloc0(sizeof(*matcher) + process->nodes->len);
	matcher->node_count = process->nodes->len;
	for (guint i = 0; i < process->nodes->len; i++) {
		const struct stack_node *node = process_node(process, i);
		matcher->matches[i] =
			passes[node->location] || stack_matches(matcher, node->caller);
	}
	return matcher;
}

bool stack_matches(const struct stack_matcher *matcher, uint32_t node)
{
	return node < matcher->node_count && matcher->matches[node];
}

static bool name_matches(const GRegex *regex, GHashTable *results, const char *name)
{
	void *result = NULL;

	if (name && !g_hash_table_lookup_extended(results, name, NULL, &result)) {
		result = GINT_TO_POINTER(g_regex_match(regex, name, 0, NULL));
		g_hash_table_insert(results, (void *)name, result);
	}
	return result;
}

bool frame_matches(const GRegex *regex, GHashTable *results, const struct location *location,
		   const struct symbol *symbol)
{
	return name_matches(regex, results, symbol->function) ||
	       name_matches(regex, results, symbol->file) ||
	       name_matches(regex, results, location->module->path);
}

struct regex_test {
	const struct process_snapshot *process;
	GRegex *regex;
	GHashTable *results;
};

static bool location_matches(uint32_t index, void *context)
{
	const struct regex_test *test = context;
	const struct location *location = process_location(test->process, index);

	for (uint32_t i = 0; i < location->symbol_count; i++) {
		if (frame_matches(test->regex, test->results, location, &location->symbols[i]))
			return true;
	}
	return false;
}

static struct stack_matcher *match_regex(const struct process_snapshot *process, GRegex *regex)
{
	g_autoptr(GHashTable) results = g_hash_table_new(NULL, NULL);
	struct regex_test test = { process, regex, results };

	return regex ? stack_matcher_new(process, location_matches, &test) : NULL;
}

static bool is_kept(const struct stack_matcher *focus, const struct stack_matcher *ignore,
		    uint32_t node)
{
	return (!focus || stack_matches(focus, node)) && !(ignore && stack_matches(ignore, node));
}

static void note_pattern(char **note, GRegex *regex)
{
	if (regex) {
		g_free(*note);
		*note = g_strdup(g_regex_get_pattern(regex));
	}
}

static void hide_mapping(struct stack_filter *filter, const struct mapping_stats *mapping)
{
	filter->hidden_mapped_bytes += mapping->live_bytes;
	if (!mapping_kind_is_private(mapping->kind))
		filter->hidden_shared_bytes =
			figure_add(filter->hidden_shared_bytes, mapping->live_bytes);
}

static struct process_snapshot *filter_process(const struct process_snapshot *all, GRegex *focus,
					       GRegex *ignore)
{
	g_autofree struct stack_matcher *focused = match_regex(all, focus);
	g_autofree struct stack_matcher *ignored = match_regex(all, ignore);
	struct process_snapshot *kept = process_snapshot_derive(all);

	for (guint i = 0; i < all->stacks->len; i++) {
		if (is_kept(focused, ignored, process_stack(all, i)->node))
			g_array_append_vals(kept->stacks, process_stack(all, i), 1);
	}
	FOR_EACH(const struct mapping_stats, mapping, all->mappings) {
		if (is_kept(focused, ignored, mapping->node))
			g_array_append_vals(kept->mappings, mapping, 1);
		else
			hide_mapping(&kept->filter, mapping);
	}
	FOR_EACH(const struct touch_stats, touch, all->touches) {
		if (is_kept(focused, ignored, touch->node))
			g_array_append_vals(kept->touches, touch, 1);
	}
	note_pattern(&kept->filter.focus, focus);
	note_pattern(&kept->filter.ignore, ignore);
	WARN(kept->warnings, WARNING_FILTERED,
	     { kept->stacks->len, all->stacks->len, process_tally(kept).usage.live_bytes,
	       kept->filter.focus != NULL, kept->filter.ignore != NULL },
	     { kept->filter.focus, kept->filter.ignore });
	return kept;
}

struct snapshot *snapshot_filter(const struct snapshot *snapshot, GRegex *focus, GRegex *ignore)
{
	if (!focus && !ignore)
		return snapshot_ref((struct snapshot *)snapshot);

	struct snapshot *filtered = snapshot_new();
	filtered->wall_time_ns = snapshot->wall_time_ns;
	for (guint i = 0; i < snapshot->processes->len; i++)
		g_ptr_array_add(filtered->processes,
				filter_process(snapshot->processes->pdata[i], focus, ignore));
	return filtered;
}
