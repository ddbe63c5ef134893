#include "report/views/types.h"

#include "base/text.h"
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/look_findings.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "report/views/look_text.h"
#include "report/views/search.h"
#include "report/views/stack_text.h"
#include "report/views/type_rows.h"

#define GAP 2
#define ROWS_MEASURED 100
#define MIN_WIDTH_FOR_STACKS 50
#define HOLDERS_IN_DETAILS 8
#define PEEK_INDENT 6
#define TRIFLING_SHARE 0.002 /* of the heap; the first screen leaves such rows out */
#define EXPLAINED_SHARE 0.9  /* but only once the rows before them have this much */

/* The names that share a row's title. */
enum name_column {
	COLUMN_WHAT,
	COLUMN_HOLDER,
	COLUMN_STACK,
	NAME_COLUMNS,
};

static const char *const headings[NAME_COLUMNS] = { "WHAT", "HELD BY", "PROBABLY FROM" };

struct type_listing {
	GArray *rows; /* struct type_row */
	enum type_grouping grouping;
	int wanted_widths[NAME_COLUMNS]; /* 0 for a column that no row has anything in */
};

static const struct type_row *type_row_of(const struct listing *listing, const struct row *row)
{
	const struct type_listing *table = listing->data;
	return &g_array_index(table->rows, struct type_row, row->index);
}

static char *name_in(const struct listing *listing, const struct type_row *row,
		     enum name_column column, int width)
{
	if (column == COLUMN_WHAT)
		return type_row_name(listing->process->look, row, width);
	if (column == COLUMN_HOLDER)
		return type_row_holder(listing->process->look, row, width);
	if (row->sum.probable_node == NO_NODE)
		return g_strdup("-");
	return stack_origin(listing->labeler, row->sum.probable_node, width);
}

static void measure(const struct listing *listing, const struct type_row *row)
{
	int *widths = ((struct type_listing *)listing->data)->wanted_widths;
	const bool has[] = { true, row->sum.holder != NO_HOLDER,
			     row->sum.probable_node != NO_NODE };

	for (enum name_column column = 0; column < NAME_COLUMNS; column++) {
		if (!has[column])
			continue;
		g_autofree char *name = name_in(listing, row, column, ANY_NAME_WIDTH);
		int width = MAX(styled_width(name), (int)strlen(headings[column]));
		widths[column] = MAX(widths[column], width);
	}
}

static bool matches(const struct listing *listing, const struct type_row *row)
{
	const struct look *look = listing->process->look;

	if (!listing->request.search)
		return true;

	g_autofree char *type = type_row_name(look, row, ANY_NAME_WIDTH);
	g_autofree char *holder = name_of_holder(look, row->sum.holder, ANY_NAME_WIDTH);
	return search_matches_text(listing, type) || search_matches_text(listing, holder);
}

static bool is_trifling(const struct listing *listing, const struct type_row *row)
{
	return !ranks_by_blocks(listing->request.options.sort) &&
	       !growth_weight(listing->process, &row->sum.growth) &&
	       bounded_share(row->sum.bytes, listing->process->look->bytes) < TRIFLING_SHARE;
}

static void build_rows(struct listing *listing, enum type_grouping grouping)
{
	const struct look *look = listing->process->look;
	size_t limit = listing->request.opened ? 0 : listing->request.options.limit;
	guint unreachable = 0;
	int64_t listed_bytes = 0;

	if (!look)
		return;

	GArray *rows = type_rows_new(listing->process, grouping, listing->request.options.sort);
	listing->data = NEW(struct type_listing, .rows = rows, .grouping = grouping);
	listing->total_count = rows->len;
	for (guint i = 0; i < rows->len; i++) {
		const struct type_row *each = &g_array_index(rows, struct type_row, i);
		struct row row = {
			.key = key_of_name(0, look_type(look, each->sum.type)->name),
			.index = i,
			.number = i + 1,
			.node = each->sum.probable_node,
			.end = each->sum.probable_end,
			.is_named = each->unreachable_bytes > 0 && unreachable++ < MAX_TYPES_NAMED,
		};
		row.idle = grouping != BY_TYPE && !row.is_named && is_trifling(listing, each) &&
			   (grouping == BY_OLDER_HOLDING ||
			    bounded_share(listed_bytes, look->bytes) >= EXPLAINED_SHARE);
		listed_bytes = bounded_sum(listed_bytes, each->sum.bytes);
		if (!matches(listing, each))
			continue;
		if (listing->rows->len < (limit ?: ROWS_MEASURED) || row.is_named)
			measure(listing, each);
		g_array_append_val(listing->rows, row);
	}
}

static void build_types(struct listing *listing)
{
	build_rows(listing, BY_TYPE);
}

static void build_holdings(struct listing *listing)
{
	build_rows(listing, BY_HOLDING);
}

static void build_older_holdings(struct listing *listing)
{
	build_rows(listing, BY_OLDER_HOLDING);
}

static void release(void *data)
{
	struct type_listing *table = data;

	g_array_unref(table->rows);
	g_free(table);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct type_listing *table = listing->data;
	const struct type_row *each = type_row_of(listing, row);
	bool by_blocks = ranks_by_blocks(listing->request.options.sort);
	bool is_lost = each->unreachable_bytes > 0;

	cells_add(cells, "BYTES", by_blocks ? CELL_ESSENTIAL : CELL_SORTED, 9, "%s",
		  amount_plain_bytes(each->sum.bytes).text);
	cells_add(cells, "BLOCKS", by_blocks ? CELL_SORTED : 0, 7, "%s",
		  amount_plain_count(each->sum.blocks).text);
	if (table->grouping != BY_OLDER_HOLDING)
		cells_add_growth(cells, listing, &each->sum.growth);
	if (listing->process->look->is_judged)
		cells_add(cells, "UNREACHABLE", CELL_ESSENTIAL, 0, "%s%s" PLAIN,
			  is_lost ? ALERT : DIM,
			  is_lost ? units_size(each->unreachable_bytes).text : "-");
}

/* The widest column gives way first. The last takes whatever is left. */
static void share_width(const struct type_listing *table, int width, int *widths)
{
	int *last = widths, left = width + GAP;

	for (enum name_column column = 0; column < NAME_COLUMNS; column++) {
		bool fits = column != COLUMN_STACK || width >= MIN_WIDTH_FOR_STACKS;
		widths[column] = fits ? table->wanted_widths[column] : 0;
		left -= widths[column] ? widths[column] + GAP : 0;
		last = widths[column] ? &widths[column] : last;
	}
	for (; left < 0; left++) {
		int *widest = widths;
		for (enum name_column column = 0; column < NAME_COLUMNS; column++)
			widest = widths[column] >= *widest ? &widths[column] : widest;
		*widest -= *widest > 1;
	}
	*last += left;
}

/* The headings, for no row. */
static char *name_columns(const struct listing *listing, const struct type_row *row, int width)
{
	static const char *const styles[NAME_COLUMNS] = { BOLD, PLAIN, ACCENT };
	GString *line = g_string_new(NULL);
	int widths[NAME_COLUMNS], start = 0;

	share_width(listing->data, width, widths);
	for (enum name_column column = 0; column < NAME_COLUMNS; column++) {
		if (!widths[column])
			continue;
		g_autofree char *name = row ? name_in(listing, row, column, widths[column])
					    : styled_clip(headings[column], widths[column]);
		styled_pad(line, start);
		g_string_append_printf(line, "%s%s", row ? styles[column] : "", name);
		start += widths[column] + GAP;
	}
	return g_string_free(line, FALSE);
}

static char *title(const struct listing *listing, const struct row *row, int width)
{
	return name_columns(listing, type_row_of(listing, row), width);
}

static char *title_heading(const struct listing *listing, int width)
{
	return name_columns(listing, NULL, width);
}

static const char *why_empty(const struct listing *listing)
{
	return why_no_look(listing->process, LOOK_TYPES) ?: "The heap has no blocks.";
}

static void add_holders(GPtrArray *lines, const struct listing *listing, uint32_t type, int width)
{
	const struct look *look = listing->process->look;
	guint count = 0;

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->type != type || holding->holder == NO_HOLDER ||
		    count++ >= HOLDERS_IN_DETAILS)
			continue;
		g_autofree char *name = name_of_holder(look, holding->holder, width / 2);
		lines_add_fact(lines, width, count == 1 ? "Held by" : "", "%10s  %s",
			       amount_plain_bytes(holding->bytes).text, name);
	}
	if (count > HOLDERS_IN_DETAILS)
		lines_add_fact(lines, width, "", "and %u more", count - HOLDERS_IN_DETAILS);
}

static void add_probable_stack(GPtrArray *lines, const struct listing *listing,
			       const struct row *row, int width)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(listing->labeler, row->node);

	if (!labels->len)
		return;
	lines_add_gap(lines);
	lines_add(lines, ACCENT "Probably from" PLAIN " where like blocks were allocated since:");
	for (guint i = labels_title_position(labels); i < labels->len; i++) {
		g_autofree char *frame = frame_title(listing->labeler, labels->pdata[i], width - 4);
		lines_add(lines, "    %s", frame);
	}
}

static void details(GPtrArray *lines, const struct listing *listing, const struct row *row,
		    int width)
{
	uint32_t index = type_row_of(listing, row)->sum.type;
	const struct type_stats *type = look_type(listing->process->look, index);
	g_autofree char *name = name_of_type(listing->process->look, index, width * 4);

	lines_add_paragraph(lines, g_strconcat(BOLD, name, NULL), width);
	lines_add_fact(lines, width, "Kind", "%s", type_kind_phrase(type->kind));
	lines_add_fact(lines, width, "Live", BOLD "%s" PLAIN " in %s block%s, %s on average",
		       amount_plain_bytes(type->bytes).text, amount_plain_count(type->blocks).text,
		       plural(type->blocks),
		       units_size(or_zero(type->bytes) / MAX(type->blocks, 1)).text);
	if (type->unreachable_blocks > 0)
		lines_add_fact(lines, width, "Lost", ALERT "%s" PLAIN " in %s unreachable block%s",
			       amount_plain_bytes(type->unreachable_bytes).text,
			       units_count(type->unreachable_blocks).text,
			       plural(type->unreachable_blocks));
	details_add_growth(lines, width, listing->process, &type->growth);
	add_holders(lines, listing, index, width);
	add_probable_stack(lines, listing, row, width);
}

void types_add_peeks(GPtrArray *lines, const struct listing *listing, const struct row *row,
		     int width, GHashTable *shown)
{
	const struct type_row *each = type_row_of(listing, row);
	struct type_stats *type = look_type(listing->process->look, each->sum.type);

	if (each->sizes > 1 || !g_hash_table_add(shown, type))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(type->peeks) && type->peeks[i]; i++) {
		g_autofree char *printable = text_printable(type->peeks[i]);
		g_autofree char *peek = styled_clip(printable, width - PEEK_INDENT - 2);
		lines_add(lines, "%*s" DIM "\"%s\"", PEEK_INDENT, "", peek);
	}
}

#define TYPE_TABLE(its_noun, its_build)                                                            \
	{                                                                                          \
		.noun = (its_noun), .is_of_look = true, .has_peeks = true, .build = (its_build),   \
		.release = release, .cells = cells, .title = title,                                \
		.title_heading = title_heading, .why_empty = why_empty, .details = details,        \
	}

const struct listing_view types_view = TYPE_TABLE("types", build_types);
const struct listing_view holdings_view = TYPE_TABLE("rows", build_holdings);
const struct listing_view older_holdings_view = TYPE_TABLE("rows", build_older_holdings);
