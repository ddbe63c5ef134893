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
	{ "  -", "no verdict yet; Enter says why" },
	{ "in, out", "blocks that a stack allocates, and blocks of its kind that are freed" },
	{ "mmap", "memory that the program mapped itself" },
	{ "Resident", "all that is in memory; its parts are of the latest look at the heap" },
	{ "GROWN", "the change since the first look, or since the mark" },
	{ "RETAINED", "what would be freed if that holder or branch let go" },
	{ "PROBABLY FROM", "the stack of like blocks that were seen since the attach" },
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

/* Those of calls are numbered, and their names are on the screen. */
static void add_view_keys(GPtrArray *lines, int width)
{
	g_autoptr(GString) keys = g_string_new(NULL);
	g_autoptr(GString) names = g_string_new("all of the memory:");

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		if (!view_table[view].view->is_of_look)
			continue;
		g_string_append_printf(names, "%s %s", keys->len ? "," : "", view_name(view));
		g_string_append_printf(keys, "%s%c", keys->len ? " " : "", view_table[view].key);
	}
	add_entry(lines, keys->str, names->str, width);
}

void page_help_fill(GPtrArray *lines, const struct screen *screen, int width)
{
	/* The keys of views and metrics go with those that cycle through them. */
	for (const struct action *action = actions; action->run; action++) {
		if (action->help && (action->keys[0] != 'd' || screen->options->returns_to_list))
			add_entry(lines, action->key_names, action->help, width);
		if (action->keys[0] == '\t')
			add_view_keys(lines, width);
		if (action->keys[0] == 's')
			add_sort_keys(lines, width);
	}
	lines_add(lines, "%s", "");
	for (size_t i = 0; i < G_N_ELEMENTS(glossary); i++)
		add_entry(lines, glossary[i][0], glossary[i][1], width);
}
