#include "report/views/tree_text.h"

#include "report/text/styled.h"

enum row_fold tree_fold(const struct listing *listing, uint64_t key, bool is_open_at_first)
{
	void *is_open = GINT_TO_POINTER(is_open_at_first), *chosen;

	if (listing->request.opened &&
	    g_hash_table_lookup_extended(listing->request.opened, GSIZE_TO_POINTER(key), NULL,
					 &chosen))
		is_open = chosen;
	return is_open ? ROW_OPEN : ROW_CLOSED;
}

char *tree_margin(const struct row *row, int width)
{
	static const char signs[] = { [ROW_LEAF] = ' ', [ROW_CLOSED] = '+', [ROW_OPEN] = '-' };
	uint32_t deepest = width / 5;
	GString *margin = g_string_new(DIM);

	for (uint32_t i = 0; i < MIN(row->depth, deepest); i++)
		g_string_append(margin, "| ");
	if (row->depth > deepest)
		g_string_append_printf(margin, "%u ", row->depth);
	g_string_append_printf(margin, ACCENT "%c " PLAIN, signs[row->fold]);
	return g_string_free(margin, FALSE);
}
