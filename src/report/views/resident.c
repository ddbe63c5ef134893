/* The account of resident memory, and then swap, huge pages, arenas and the cgroup. */
#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/resident_text.h"
#include "report/text/short_type.h"
#include "report/text/styled.h"
#include "report/views/look_text.h"
#include "report/views/search.h"

#define NAME_WIDTH 20
#define ARENA_SHARE 0.01 /* of resident memory; with -n 0, all arenas show */

struct memory_item {
	char *name;
	char *remark;
	int64_t bytes;
	int64_t whole_bytes; /* that its share is of, or NOT_MEASURED */
};

static void clear_item(void *data)
{
	struct memory_item *item = data;

	g_free(item->name);
	g_free(item->remark);
}

static void add_item(struct listing *listing, uint32_t depth, const char *name, const char *remark,
		     int64_t bytes, int64_t whole_bytes)
{
	GArray *items = listing->data;
	struct row row = { key_of_name(depth, name), items->len, items->len + 1, .depth = depth };
	struct memory_item item = { g_strdup(name), g_strdup(remark), bytes, whole_bytes };

	g_array_append_val(items, item);
	if (search_matches_text(listing, name))
		g_array_append_val(listing->rows, row);
}

static void add_figure(struct listing *listing, uint32_t depth, const struct figure *figure,
		       const void *record, int64_t whole_bytes)
{
	add_item(listing, depth, figure->name, figure->meaning, figure_get(figure, record),
		 whole_bytes);
}

static void add_part(struct listing *listing, uint32_t depth, size_t part)
{
	const struct look *look = listing->process->look;
	bool is_resident = part != RESIDENT_PART(swapped);

	add_figure(listing, depth, &resident_figures[part], &look->resident,
		   is_resident ? look->rss_bytes : NOT_MEASURED);
}

static void add_account(struct listing *listing, const struct look *look)
{
	const struct resident *resident = &look->resident;

	add_item(listing, 0, look->is_core ? "dumped" : "resident",
		 look->is_core ? "The core's pages that are not all zeros, which is not RSS"
			       : "RSS: the pages that are in memory",
		 look->rss_bytes, look->rss_bytes);
	for (size_t part = 0; part < RESIDENT_PARTS; part++) {
		add_part(listing, 1, part);
		if (part != RESIDENT_PART(heap_free))
			continue;
		if (resident->returnable_bytes != NOT_MEASURED)
			add_part(listing, 2, RESIDENT_PART(returnable));
		if (resident->huge_free_bytes > 0)
			add_part(listing, 2, RESIDENT_PART(huge_free));
	}
	if (resident->huge_page_bytes != NOT_MEASURED)
		add_part(listing, 0, RESIDENT_PART(huge_page));
	if (!look->is_core)
		add_part(listing, 0, RESIDENT_PART(swapped));
}

static int64_t arena_bytes(const struct arena_stats *arena)
{
	const struct resident *resident = &arena->resident;

	return bounded_sum(bounded_sum(resident->heap_in_use_bytes, resident->heap_free_bytes),
			   resident->allocator_bytes);
}

static void add_arena(struct listing *listing, const struct arena_stats *arena)
{
	const struct resident *resident = &arena->resident;
	g_autofree char *allocator = short_type(arena->allocator, NAME_WIDTH);
	g_autofree char *name = g_strdup_printf("%s %u", allocator, arena->number);
	g_autoptr(GString) remark = g_string_new(NULL);

	g_string_printf(remark, "%s free", amount_plain_bytes(resident->heap_free_bytes).text);
	if (resident->returnable_bytes != NOT_MEASURED)
		g_string_append_printf(remark, ", %s returnable",
				       units_size(resident->returnable_bytes).text);
	if (arena->threads != NOT_MEASURED)
		g_string_append_printf(remark, ", %s thread%s", units_count(arena->threads).text,
				       plural(arena->threads));
	if (resident->huge_page_bytes > 0)
		g_string_append_printf(remark, ", %s in huge pages",
				       units_size(resident->huge_page_bytes).text);
	if (resident->swapped_bytes > 0)
		g_string_append_printf(remark, ", %s swapped",
				       units_size(resident->swapped_bytes).text);
	if (arena->decay_ms == -1)
		g_string_append(remark, ", no decay");
	add_item(listing, 1, name, remark->str, arena_bytes(arena),
		 listing->process->look->rss_bytes);
}

static void add_arenas(struct listing *listing, const struct look *look)
{
	size_t limit = listing->request.opened ? 0 : listing->request.options.limit;
	g_autoptr(GArray) ranks = ranks_new(look->arenas->len);
	g_autofree char *count = g_strdup_printf("%u arenas", look->arenas->len);
	int64_t all = 0, rest = 0;
	guint shown = 0;

	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		ranks_add(ranks, ranks->len, arena_bytes(arena), 0, 0);
		all = bounded_sum(all, arena_bytes(arena));
	}
	ranks_sort(ranks);
	add_item(listing, 0, count, "Separate heaps, which do not share free memory", all,
		 look->rss_bytes);
	FOR_EACH(const struct rank, rank, ranks) {
		if (limit &&
		    (shown == limit || bounded_share(rank->by[0], look->rss_bytes) < ARENA_SHARE)) {
			rest = bounded_sum(rest, rank->by[0]);
			continue;
		}
		add_arena(listing, &g_array_index(look->arenas, struct arena_stats, rank->index));
		shown++;
	}

	g_autofree char *more = g_strdup_printf("%u more", ranks->len - shown);
	if (shown && shown < ranks->len)
		add_item(listing, 1, more, "-n 0 shows all", rest, look->rss_bytes);
}

static void add_cgroup(struct listing *listing, const struct cgroup_usage *cgroup)
{
	int64_t all = cgroup->usage_bytes;

	add_item(listing, 0, "cgroup", cgroup_usage_figures[0].meaning, all, all);
	for (size_t i = CGROUP_FIRST_PART; cgroup_usage_figures[i].key; i++)
		add_figure(listing, 1, &cgroup_usage_figures[i], cgroup, all);
	for (size_t i = 1; i < CGROUP_FIRST_PART; i++)
		add_figure(listing, 0, &cgroup_usage_figures[i], cgroup, all);
}

static void build(struct listing *listing)
{
	const struct look *look = listing->process->look;
	if (!look)
		return;

	GArray *items = listing->data = ARRAY_OF(struct memory_item);
	g_array_set_clear_func(items, clear_item);
	add_account(listing, look);
	if (look->arenas->len > 1)
		add_arenas(listing, look);
	if (look->cgroup.usage_bytes != NOT_MEASURED)
		add_cgroup(listing, &look->cgroup);
	listing->total_count = items->len;
}

static const struct memory_item *item_of(const struct listing *listing, const struct row *row)
{
	return &g_array_index((GArray *)listing->data, struct memory_item, row->index);
}

static void cells(const struct listing *listing, const struct row *row, struct cells *cells)
{
	const struct memory_item *item = item_of(listing, row);

	cells_add(cells, "BYTES", CELL_ESSENTIAL, 9, "%s", amount_plain_bytes(item->bytes).text);
	cells_add(cells, "%", 0, 4, DIM "%s" PLAIN,
		  item->whole_bytes == NOT_MEASURED
			  ? ""
			  : amount_share(item->bytes, item->whole_bytes).text);
}

static char *title(const struct listing *listing, const struct row *row, int width G_GNUC_UNUSED)
{
	const struct memory_item *item = item_of(listing, row);
	GString *line = g_string_new(NULL);

	g_string_printf(line, "%*s%s%s  ", 2 * (int)row->depth, "", row->depth ? "" : BOLD,
			item->name);
	styled_pad(line, NAME_WIDTH);
	g_string_append_printf(line, DIM "%s", item->remark);
	return g_string_free(line, FALSE);
}

static const char *why_empty(const struct listing *listing)
{
	return why_no_look(listing->process, LOOK_PAGES);
}

static void details(GPtrArray *lines, const struct listing *listing, const struct row *row,
		    int width)
{
	const struct memory_item *item = item_of(listing, row);

	lines_add(lines, BOLD "%s", item->name);
	if (item->bytes == NOT_MEASURED)
		lines_add_fact(lines, width, "Size", "not measured");
	else
		lines_add_fact(lines, width, "Size", BOLD "%s" PLAIN ", or %s bytes",
			       units_size(item->bytes).text, units_count(item->bytes).text);
	lines_add_fact(lines, width, "What", "%s", item->remark);
}

const struct listing_view resident_view = {
	.noun = "parts",
	.heading = "PART",
	.is_whole = true,
	.is_of_look = true,
	.build = build,
	.release = (GDestroyNotify)g_array_unref,
	.cells = cells,
	.title = title,
	.why_empty = why_empty,
	.details = details,
};
