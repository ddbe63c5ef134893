#include "top/screen.h"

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

static void fill(GPtrArray *lines, const struct screen *screen G_GNUC_UNUSED, int width)
{
	for (const struct action *action = actions; action->run; action++) {
		if (action->help)
			add_entry(lines, action->key_names, action->help, width);
	}
	lines_add(lines, "%s", "");
	for (size_t i = 0; i < G_N_ELEMENTS(glossary); i++)
		add_entry(lines, glossary[i][0], glossary[i][1], width);
}

const struct page help_page = { "Keys and columns", fill };
