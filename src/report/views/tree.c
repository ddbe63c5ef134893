#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "report/views/search.h"
#include "report/views/tree_text.h"
#include "snapshot/call_tree.h"

#define ROOT 0
#define ROWS_OPENED_AT_FIRST 16
#define LINK DIM " > " PLAIN

/* A row is a chain of calls that do not branch, and goes by the first of them. */
struct call_links {
	uint32_t first_child; /* ROOT for none */
	uint32_t next_sibling;
	int64_t weight; /* the largest change at or below it, as gains and losses may cancel */
};

struct tree {
	GArray *calls;
	struct call_links *branches;
};

static const struct tree_call *call_at(const struct tree *tree, uint32_t call)
{
	return &g_array_index(tree->calls, struct tree_call, call);
}

static GArray *weigh_calls(const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	g_autofree struct stack_matcher *matcher = search_stacks(listing);
	g_autofree int64_t *weights = g_new0(int64_t, process->stacks->len);

	for (guint i = 0; i < process->stacks->len; i++) {
		if (search_matches_stack(matcher, process_stack(process, i)->node))
			weights[i] = metric_of_stack(listing->request.options.sort,
						     process_stack(process, i));
	}
	return call_tree_new(labeler_functions(listing->labeler), weights);
}

static void link_branches(struct tree *tree)
{
	tree->branches = g_new0(struct call_links, tree->calls->len);
	for (guint c = tree->calls->len - 1; c > ROOT; c--) {
		struct call_links *branch = &tree->branches[c];
		struct call_links *parent = &tree->branches[call_at(tree, c)->parent];
		branch->weight = MAX(branch->weight, ABS(call_at(tree, c)->total));
		branch->next_sibling = parent->first_child;
		parent->first_child = c;
		parent->weight = MAX(parent->weight, branch->weight);
	}
}

static bool ends_chain(const struct tree *tree, uint32_t call)
{
	uint32_t child = tree->branches[call].first_child;
	return child == ROOT || tree->branches[child].next_sibling != ROOT ||
	       call_at(tree, call)->own;
}

static uint32_t chain_end(const struct tree *tree, uint32_t call)
{
	while (!ends_chain(tree, call))
		call = tree->branches[call].first_child;
	return call;
}

static int heavier_first(const void *left, const void *right, void *context)
{
	const struct tree *tree = context;
	uint32_t a = GPOINTER_TO_UINT(left), b = GPOINTER_TO_UINT(right);

	/* Among equals, finishing one path says more than starting another. */
	return COMPARE(tree->branches[b].weight, tree->branches[a].weight) ?: COMPARE(b, a);
}

static void offer_children(GSequence *offered, struct tree *tree, uint32_t call)
{
	for (uint32_t c = tree->branches[call].first_child; c != ROOT;
	     c = tree->branches[c].next_sibling)
		g_sequence_insert_sorted(offered, GUINT_TO_POINTER(c), heavier_first, tree);
}

/* Marks the heaviest rows; a row is never lighter than one below it. */
static bool *choose_rows(struct tree *tree, size_t count)
{
	bool *chosen = g_new0(bool, tree->calls->len);
	g_autoptr(GSequence) offered = g_sequence_new(NULL);

	offer_children(offered, tree, ROOT);
	for (; count && !g_sequence_is_empty(offered); count--) {
		GSequenceIter *first = g_sequence_get_begin_iter(offered);
		uint32_t call = GPOINTER_TO_UINT(g_sequence_get(first));
		g_sequence_remove(first);
		chosen[call] = true;
		offer_children(offered, tree, chain_end(tree, call));
	}
	return chosen;
}

static uint64_t key_of(const struct tree *tree, uint32_t call)
{
	uint64_t key = 0;

	for (; call != ROOT; call = call_at(tree, call)->parent) {
		key = (key ^ call_at(tree, call)->function) * UINT64_C(0x9e3779b97f4a7c15);
		key = (key ^ key >> 29) + 1;
	}
	return key;
}

static enum row_fold fold_of(const struct listing *listing, const bool *chosen,
			     const struct row *row)
{
	const struct tree *tree = listing->data;
	uint32_t child = tree->branches[chain_end(tree, row->index)].first_child;
	bool has_chosen = false;

	if (child == ROOT)
		return ROW_LEAF;
	for (; child != ROOT; child = tree->branches[child].next_sibling)
		has_chosen |= chosen[child];
	return tree_fold(listing, row->key, has_chosen);
}

static void add_children(struct listing *listing, const bool *chosen, uint32_t parent,
			 uint32_t depth)
{
	const struct tree *tree = listing->data;
	g_autoptr(GArray) ranks = ranks_new(0);

	for (uint32_t c = tree->branches[parent].first_child; c != ROOT;
	     c = tree->branches[c].next_sibling) {
		if (chosen[c] || listing->request.opened)
			ranks_add(ranks, c, call_at(tree, c)->total, 0, 0);
	}
	ranks_sort(ranks);

	FOR_EACH(const struct rank, rank, ranks) {
		struct row row = { key_of(tree, rank->index), rank->index, listing->rows->len + 1,
				   .depth = depth };
		row.fold = fold_of(listing, chosen, &row);
		g_array_append_val(listing->rows, row);
		if (row.fold == ROW_OPEN)
			add_children(listing, chosen, chain_end(tree, row.index), depth + 1);
	}
}

static void build(struct listing *listing)
{
	struct tree *tree = listing->data = g_new(struct tree, 1);

	tree->calls = weigh_calls(listing);
	link_branches(tree);
	for (guint c = ROOT + 1; c < tree->calls->len; c++)
		listing->total_count += ends_chain(tree, c);

	size_t count =
		listing->request.opened ? ROWS_OPENED_AT_FIRST : listing->request.options.limit;
	g_autofree bool *chosen = choose_rows(tree, count ?: SIZE_MAX);
	add_children(listing, chosen, ROOT, 0);
}

static void release(void *data)
{
	struct tree *tree = data;

	g_free(tree->branches);
	g_array_unref(tree->calls);
	g_free(tree);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct tree *tree = listing->data;
	enum metric sort = listing->request.options.sort;
	int64_t total = call_at(tree, row->index)->total;
	int64_t own = call_at(tree, chain_end(tree, row->index))->own;

	cells_add_metric(cells, listing, listing->process, sort, total);
	if (!listing->process->is_difference)
		cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
			  amount_share(total, call_at(tree, ROOT)->total).text);
	cells_add(cells, "OWN", 0, 9, "%s",
		  own ? amount_of_metric(listing->process, sort, own).text : "");
}

static const struct label *label_at(const struct listing *listing, uint32_t call)
{
	return label_of_function(listing->labeler, call_at(listing->data, call)->function);
}

static const struct label *function(const struct listing *listing, const struct row *row)
{
	return label_at(listing, chain_end(listing->data, row->index));
}

/* The chain's last call always shows, then its first, then as many as fit before the last. */
static char *chain_text(const struct listing *listing, uint32_t first, int width)
{
	const struct tree *tree = listing->data;
	uint32_t call = chain_end(tree, first);
	g_autofree char *last = label_show(listing->labeler, label_at(listing, call), width);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "%s%s" PLAIN, call_at(tree, call)->own ? BOLD : "", last);
	if (call == first)
		return g_strdup(text->str);

	g_autofree char *head = label_show(listing->labeler, label_at(listing, first), width);
	const char *gap = "";
	int room = width - styled_width(head) - styled_width(LINK "..." LINK);
	while ((call = call_at(tree, call)->parent) != first) {
		const struct label *label = label_at(listing, call);
		if (styled_width(text->str) + styled_width(label->name) + styled_width(LINK) >
		    room) {
			gap = DIM "..." LINK;
			break;
		}
		g_autofree char *name = label_show(listing->labeler, label, width);
		g_string_prepend(g_string_prepend(text, LINK), name);
	}

	g_autofree char *whole = g_strconcat(head, LINK, gap, text->str, NULL);
	return styled_width(whole) <= width ? MOVE(whole)
					    : g_strconcat(DIM "..." LINK, text->str, NULL);
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	g_autofree char *margin = tree_margin(row, width);
	g_autofree char *chain = chain_text(listing, row->index, width - styled_width(margin));
	return g_strconcat(margin, chain, NULL);
}

static const char *why_empty(const struct listing *listing)
{
	if (!listing->process->stacks->len)
		return NULL;
	return metric_why_unmeasured(listing->request.options.sort, listing->process)
		       ?: "No stack has any of this metric. Try another sort.";
}

const struct listing_view tree_view = {
	.noun = "branches",
	.heading = "CALLS",
	.is_whole = true,
	.is_tree = true,
	.build = build,
	.release = release,
	.cells = cells,
	.title = title,
	.why_empty = why_empty,
	.function = function,
};
