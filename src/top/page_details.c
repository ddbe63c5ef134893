/* Everything about the selected row of a view that has no stacks. */
#include "top/parts.h"

void page_details_fill(GPtrArray *lines, const struct screen *screen, int width)
{
	const struct listing *listing = screen_listing(screen);
	const struct row *row = screen_selected(screen);

	if (row && listing->view->details && row->key == screen->selection.key)
		listing->view->details(lines, listing, row, width);
	else
		lines_add(lines, "This row is no longer in the list.");
}
