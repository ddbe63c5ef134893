/* Each holder, and under it the tree of what only it leads to. */
#include "base/text.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "report/views/look_text.h"
#include "report/views/search.h"
#include "report/views/tree_text.h"
#include "report/views/type_rows.h"

#define ROWS_OPENED_AT_FIRST 16
#define TYPES_IN_DETAILS 8

struct holder_place {
	uint32_t first_child; /* both 0 for none, as no node is under the first */
	uint32_t next_sibling;
	bool is_chosen; /* among the largest */
	bool is_found;	/* it matches the search, or a node above it does */
	bool leads_to_found;
};

struct holder_listing {
	GArray *tree; /* struct holder_node */
	struct holder_place *places;
};

static const struct holder_node *node_of(const struct listing *listing, const struct row *row)
{
	return holder_node_at(((const struct holder_listing *)listing->data)->tree, row->index);
}

static void search_nodes(const struct listing *listing, struct holder_listing *data)
{
	for (guint i = 0; i < data->tree->len; i++) {
		const struct holder_node *node = holder_node_at(data->tree, i);
		g_autofree char *name =
			listing->request.search
				? name_of_holder_node(listing->process->look, node, ANY_NAME_WIDTH)
				: NULL;
		data->places[i].is_found = search_matches_text(listing, name) ||
					   (node->depth && data->places[node->parent].is_found);
	}
	for (guint i = data->tree->len; i-- > 0;) {
		const struct holder_node *node = holder_node_at(data->tree, i);
		struct holder_place *place = &data->places[i];
		place->leads_to_found |= place->is_found;
		if (!node->depth || !place->leads_to_found)
			continue;
		data->places[node->parent].leads_to_found = true;
		place->next_sibling = data->places[node->parent].first_child;
		data->places[node->parent].first_child = i;
	}
}

static void rank_node(GArray *ranks, const struct listing *listing, uint32_t index, int64_t gain)
{
	const struct holder_listing *data = listing->data;

	if (data->places[index].leads_to_found)
		ranks_add(ranks, index, MAX(gain, 0), ABS(gain),
			  holder_node_at(data->tree, index)->retained_bytes);
}

static GArray *rank_holders(const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	bool by_growth = ranks_growth_first(process, listing->request.options.sort);
	GArray *ranks = ranks_new(0);

	for (guint i = 0; i < process->look->holders->len; i++) {
		const struct growth *growth = &look_holder(process->look, i)->growth;
		rank_node(ranks, listing, i, by_growth ? growth_weight(process, growth) : 0);
	}
	return ranks_sort(ranks);
}

/* The holders that grow, and then the largest nodes. No node is larger than its parent. */
static void choose_nodes(const struct listing *listing, const GArray *holders, size_t count)
{
	struct holder_listing *data = listing->data;
	g_autoptr(GArray) ranks = g_array_copy((GArray *)holders);

	for (guint i = listing->process->look->holders->len; i < data->tree->len; i++)
		rank_node(ranks, listing, i, 0);
	ranks_sort(ranks);
	for (guint i = 0; i < MIN(ranks->len, count); i++)
		data->places[rank_at(ranks, i)->index].is_chosen = true;
}

static enum row_fold fold_of(const struct listing *listing, const struct row *row)
{
	const struct holder_place *places = ((const struct holder_listing *)listing->data)->places;
	bool has_chosen = false;

	for (uint32_t c = places[row->index].first_child; c; c = places[c].next_sibling)
		has_chosen |= places[c].is_chosen;
	return places[row->index].first_child ? tree_fold(listing, row->key, has_chosen) : ROW_LEAF;
}

static void add_rows(struct listing *listing, const GArray *ranks, uint64_t outer_key)
{
	const struct holder_listing *data = listing->data;
	const struct look *look = listing->process->look;

	FOR_EACH(const struct rank, rank, ranks) {
		const struct holder_node *node = holder_node_at(data->tree, rank->index);
		if (!data->places[rank->index].is_chosen && !listing->request.opened)
			continue;

		const char *name = node->depth ? look_type(look, node->type)->name
					       : look_holder(look, node->holder)->name;
		struct row row = { key_of_name(outer_key, name), rank->index,
				   listing->rows->len + 1, .depth = node->depth };
		row.fold = fold_of(listing, &row);
		g_array_append_val(listing->rows, row);
		if (row.fold != ROW_OPEN)
			continue;

		g_autoptr(GArray) children = ranks_new(0);
		for (uint32_t c = data->places[row.index].first_child; c;
		     c = data->places[c].next_sibling)
			rank_node(children, listing, c, 0);
		add_rows(listing, ranks_sort(children), row.key);
	}
}

static void build(struct listing *listing)
{
	const struct look *look = listing->process->look;
	if (!look || !look->holders->len)
		return;

	GArray *tree = holder_tree_new(look);
	listing->data = NEW(struct holder_listing, tree, g_new0(struct holder_place, tree->len));
	listing->total_count = tree->len;
	search_nodes(listing, listing->data);

	g_autoptr(GArray) holders = rank_holders(listing);
	size_t count =
		listing->request.opened ? ROWS_OPENED_AT_FIRST : listing->request.options.limit;
	choose_nodes(listing, holders, count ?: SIZE_MAX);
	add_rows(listing, holders, 0);
}

static void release(void *data)
{
	struct holder_listing *holders = data;

	g_array_unref(holders->tree);
	g_free(holders->places);
	g_free(holders);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct look *look = listing->process->look;
	const struct holder_node *node = node_of(listing, row);
	const struct holder_stats *holder = node->depth ? NULL : look_holder(look, node->holder);

	cells_add(cells, "RETAINED", CELL_SORTED, 9, "%s", units_size(node->retained_bytes).text);
	cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
		  amount_share(node->retained_bytes, look->bytes).text);
	cells_add_growth(cells, listing, holder ? &holder->growth : NULL);
	cells_add(cells, "BLOCKS", 0, 7, "%s",
		  amount_plain_count(holder ? holder->retained_blocks : node->own_blocks).text);
	cells_add(cells, "OWN", 0, 9, "%s", holder ? "" : units_size(node->own_bytes).text);
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	const struct look *look = listing->process->look;
	const struct holder_node *node = node_of(listing, row);
	g_autofree char *margin = tree_margin(row, width);
	g_autofree char *name = name_of_holder_node(look, node, width - styled_width(margin));
	bool is_lost = look->is_judged && !look_is_held(look, node->holder);

	return g_strconcat(margin, node->depth ? "" : is_lost ? ALERT : BOLD, name, NULL);
}

static const char *why_empty(const struct listing *listing)
{
	return why_no_look(listing->process, LOOK_HOLDERS) ?: "The heap has no blocks.";
}

static const char *root_phrase(const struct look *look, const struct holder_stats *holder)
{
	if (holder->is_several)
		return "several, and all would have to let go";
	switch (holder->root) {
	case ROOT_NONE:
		return look->is_judged ? "none: the program can no longer reach these blocks"
				       : "none that was found; --leaks tells whether there is one";
	case ROOT_GLOBAL:
		return "a global variable";
	case ROOT_THREAD:
		return "a thread's stack or thread-local storage";
	case ROOT_REGISTER:
		return "a thread's register";
	case ROOT_UNTRACKED:
		return "a direct mapping";
	default:
		return "a pointer that the kernel keeps";
	}
}

static void add_holder_details(GPtrArray *lines, const struct process_snapshot *process,
			       uint32_t index, int width)
{
	const struct look *look = process->look;
	const struct holder_stats *holder = look_holder(look, index);
	g_autofree char *module = holder->module ? text_printable(holder->module) : NULL;
	uint32_t pile = look_pile_of(look, index);
	guint count = 0;

	lines_add_fact(lines, width, "Root", "%s%s%s", root_phrase(look, holder),
		       module ? ", in " : "", module ?: "");
	details_add_growth(lines, width, process, &holder->growth);
	if (pile != NO_BRANCH) {
		g_autofree char *path = path_to_branch(look, pile, 2 * width);
		lines_add_fact(lines, width, "Most in", "%s", path);
	}
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->holder != index || count++ >= TYPES_IN_DETAILS)
			continue;
		g_autofree char *name = name_of_type(look, holding->type, width * 2 / 3);
		lines_add_fact(lines, width, count == 1 ? "Types" : "", "%10s  %s",
			       amount_plain_bytes(holding->bytes).text, name);
	}
	if (count > TYPES_IN_DETAILS)
		lines_add_fact(lines, width, "", "and %u more", count - TYPES_IN_DETAILS);
}

static void details(GPtrArray *lines, const struct listing *listing, const struct row *row,
		    int width)
{
	const struct look *look = listing->process->look;
	const GArray *tree = ((const struct holder_listing *)listing->data)->tree;
	const struct holder_node *node = node_of(listing, row);
	g_autofree char *name = name_of_holder_node(look, node, width * 4);

	lines_add_paragraph(lines, g_strconcat(BOLD, name, NULL), width);
	lines_add_fact(lines, width, "Retains", BOLD "%s" PLAIN ", %s of the heap",
		       units_size(node->retained_bytes).text,
		       amount_share(node->retained_bytes, look->bytes).text);
	if (!node->depth) {
		add_holder_details(lines, listing->process, node->holder, width);
		return;
	}
	lines_add_fact(lines, width, "Own", "%s in %s block%s", units_size(node->own_bytes).text,
		       units_count(node->own_blocks).text, plural(node->own_blocks));
	for (const char *label = "Under"; node->depth; label = "") {
		node = holder_node_at(tree, node->parent);
		g_autofree char *outer = name_of_holder_node(look, node, width * 2);
		lines_add_fact(lines, width, label, "%s", outer);
	}
}

const struct listing_view holders_view = {
	.noun = "holders and branches",
	.heading = "WHAT HOLDS WHAT",
	.is_whole = true,
	.is_of_look = true,
	.is_tree = true,
	.build = build,
	.release = release,
	.cells = cells,
	.title = title,
	.why_empty = why_empty,
	.details = details,
};
