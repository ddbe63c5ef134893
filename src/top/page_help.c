/* The keys, and what the columns mean. */
#include "top/actions.h"
#include "top/parts.h"

#define KEY_COLUMN_WIDTH 16

static const char *const glossary[][2] = {
	{ "LIVE", "bytes allocated since the attach and not yet freed" },
	{ "PEAK", "what the stack held when the process's heap was largest" },
	{ "FREED", "the share of its blocks that were freed" },
	{ "TEMPORARY", "blocks freed before their thread allocated anything else" },
	{ "TREND", "over the latter half of the run: a rate if it is growing, or" },
	{ "  steady", "level, whatever the warm-up" },
	{ "  replacing", "only takes the place of blocks from before the attach" },
	{ "  churn", "allocates much and keeps next to nothing" },
	{ "  -", "too early to tell" },
	{ "Anon", "the process's anonymous memory, and its change since the attach" },
	{ "mmap", "anonymous mappings that the program made itself" },
	{ "~", "an estimate from samples; ERROR is one standard error" },
};

static void add_entry(GPtrArray *lines, const char *term, const char *meaning, int width)
{
	g_autoptr(GPtrArray) wrapped = lines_new();

	lines_wrap(wrapped, meaning, width - KEY_COLUMN_WIDTH, 0);
	for (guint i = 0; i < wrapped->len; i++)
		lines_add(lines, ACCENT " %-*s" PLAIN "%s", KEY_COLUMN_WIDTH - 1, i ? "" : term,
			  (const char *)wrapped->pdata[i]);
}

static void add_sort_keys(GPtrArray *lines, int width)
{
	g_autoptr(GString) keys = g_string_new(NULL);
	g_autoptr(GString) names = g_string_new("sort by");

	for (enum metric metric = 0; metric_figure(metric); metric++) {
		const struct figure *figure = metric_figure(metric);
		g_string_append_printf(keys, "%s%c", metric ? " " : "", figure->sort_key);
		g_string_append_printf(names, "%s %s", metric ? "," : "",
				       figure->long_name ?: figure->name);
	}
	add_entry(lines, keys->str, names->str, width);
}

void page_help_fill(GPtrArray *lines, const struct screen *screen G_GNUC_UNUSED, int width)
{
	g_autofree char *view_keys =
		g_strdup_printf("%c to %c, Tab", view_table[0].key, view_table[VIEW_COUNT - 1].key);

	/* The keys of views and metrics go with those that cycle through them. */
	for (const struct action *action = actions; action->run; action++) {
		const char *keys = action->keys[0] == '\t' ? view_keys : action->key_names;
		if (action->help)
			add_entry(lines, keys, action->help, width);
		if (action->keys[0] == 's')
			add_sort_keys(lines, width);
	}
	lines_add(lines, "%s", "");
	for (size_t i = 0; i < G_N_ELEMENTS(glossary); i++)
		add_entry(lines, glossary[i][0], glossary[i][1], width);
}
