/* All that the header has no room for. */
#include "base/text.h"
#include "report/views/findings.h"
#include "top/parts.h"

static void add_command(GPtrArray *lines, char **cmdline, int width)
{
	if (!cmdline || !*cmdline)
		return;

	g_autofree char *joined = g_strjoinv(" ", cmdline);
	g_autofree char *printable = text_printable(joined);
	lines_add(lines, "%s", "");
	lines_add_paragraph(lines, g_strconcat(DIM "Command: " PLAIN, printable, NULL), width);
}

void page_summary_fill(GPtrArray *lines, const struct screen *screen, int width)
{
	const struct listing *listing = screen_listing(screen);
	const GPtrArray *notices = screen->notices.history;

	if (listing) {
		findings_add_summary(lines, listing, width);
		add_command(lines, listing->process->cmdline, width);
	}
	if (notices->len) {
		lines_add(lines, "%s", "");
		lines_add(lines, BOLD "Notices");
	}
	for (guint i = 0; i < notices->len; i++)
		lines_wrap(lines, notices->pdata[i], width, 2);
}
