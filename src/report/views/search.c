#include "report/views/search.h"

bool search_matches_text(const struct listing *listing, const char *text)
{
	const char *search = listing->request.search;

	if (!search)
		return true;
	if (!text)
		return false;

	size_t length = strlen(search);
	if (length > 2 && search[0] == '"' && search[length - 1] == '"')
		return strlen(text) == length - 2 && !strncmp(text, search + 1, length - 2);
	return strcasestr(text, search + (search[0] == '"'));
}

bool search_matches_label(const struct listing *listing, const struct label *label)
{
	return search_matches_text(listing, label->name) ||
	       search_matches_text(listing, label->source) ||
	       search_matches_text(listing, label->module);
}

static bool location_matches(uint32_t location, void *context)
{
	const struct listing *listing = context;

	for (uint32_t i = 0; i < process_location(listing->process, location)->symbol_count; i++) {
		if (search_matches_label(listing, label_of_symbol(listing->labeler, location, i)))
			return true;
	}
	return false;
}

struct stack_matcher *search_stacks(const struct listing *listing)
{
	if (!listing->request.search)
		return NULL;
	return stack_matcher_new(listing->process, location_matches, (void *)listing);
}

bool search_matches_stack(const struct stack_matcher *matcher, uint32_t node)
{
	return !matcher || stack_matches(matcher, node);
}

void search_add_stack_rows(struct listing *listing, GArray *ranks,
			   struct row (*row_of)(const struct listing *, const struct rank *))
{
	g_autofree struct stack_matcher *matcher = search_stacks(listing);

	listing->total_count = ranks->len;
	for (guint i = 0; i < ranks->len; i++) {
		struct row row = row_of(listing, rank_at(ranks, i));
		row.key = stack_key(row.node, row.end);
		row.index = rank_at(ranks, i)->index;
		row.number = i + 1;
		if (search_matches_stack(matcher, row.node))
			g_array_append_val(listing->rows, row);
	}
	g_array_unref(ranks);
}
