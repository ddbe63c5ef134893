#include "report/html/page_rows.h"

#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/leak_text.h"
#include "report/text/styled.h"
#include "report/views/answer_text.h"

struct page_stack {
	uint32_t node;
	enum stack_end end;
};

static const struct {
	const char *prefix;
	const char *metric;
} kinds[PAGE_ROW_KINDS] = {
	[PAGE_ROW_HEAP] = { "", "live" },
	[PAGE_ROW_MAPPING] = { "M", "mapped" },
	[PAGE_ROW_TOUCH] = { "T", "touched" },
};

const char *page_row_metric(enum page_row_kind kind)
{
	return kinds[kind].metric;
}

static void *key_of(enum page_row_kind kind, uint32_t node, enum stack_end end)
{
	return GSIZE_TO_POINTER(stack_key(node, end) * PAGE_ROW_KINDS + kind);
}

guint page_row_of(const struct page_rows *rows, enum page_row_kind kind, uint32_t node,
		  enum stack_end end)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(rows->places, key_of(kind, node, end)));
}

static void add(struct page_rows *rows, enum page_row_kind kind, uint32_t node, enum stack_end end)
{
	void *key = key_of(kind, node, end);
	if (g_hash_table_contains(rows->places, key))
		return;
	g_hash_table_insert(rows->places, key, GUINT_TO_POINTER(rows->stacks->len));
	g_array_append_vals(rows->stacks, &(struct page_stack){ node, end }, 1);
	rows->counts[kind]++;
}

static void add_heap(struct page_rows *rows, const struct listing *listing,
		     const GPtrArray *moments)
{
	FOR_EACH(const struct row, row, listing->rows)
		add(rows, PAGE_ROW_HEAP, row->node, row->end);
	for (guint m = moments->len; m-- > 0;) {
		const struct process_snapshot *process = moments->pdata[m];
		FOR_EACH(const struct stack_stats, stack, process->stacks)
			add(rows, PAGE_ROW_HEAP, stack->node, stack->end);
	}
}

static void add_mappings(struct page_rows *rows, const struct listing *listing,
			 const GPtrArray *moments)
{
	g_autoptr(GArray) ranks = rank_mappings(listing->process, listing->request.options.sort);

	FOR_EACH(const struct rank, rank, ranks) {
		const struct mapping_stats *mapping =
			process_mapping(listing->process, rank->index);
		add(rows, PAGE_ROW_MAPPING, mapping->node, mapping->end);
	}
	FOR_EACH_POINTER(const struct process_snapshot, process, moments) {
		FOR_EACH(const struct mapping_stats, mapping, process->mappings)
			add(rows, PAGE_ROW_MAPPING, mapping->node, mapping->end);
	}
}

static void add_touches(struct page_rows *rows, const struct listing *listing,
			const GPtrArray *moments)
{
	g_autoptr(GArray) ranks = rank_touches(listing->process, listing->request.options.sort);

	FOR_EACH(const struct rank, rank, ranks) {
		const struct touch_stats *touch = process_touch(listing->process, rank->index);
		add(rows, PAGE_ROW_TOUCH, touch->node, touch->end);
	}
	FOR_EACH_POINTER(const struct process_snapshot, process, moments) {
		FOR_EACH(const struct touch_stats, touch, process->touches)
			add(rows, PAGE_ROW_TOUCH, touch->node, touch->end);
	}
}

/* An earlier moment may have a few stacks that are gone at the end. */
struct page_rows *page_rows_new(const struct listing *listing, const GPtrArray *moments)
{
	struct page_rows *rows = NEW(struct page_rows, .places = g_hash_table_new(NULL, NULL),
				     .stacks = ARRAY_OF(struct page_stack));

	add_heap(rows, listing, moments);
	add_mappings(rows, listing, moments);
	add_touches(rows, listing, moments);
	return rows;
}

void page_rows_free(struct page_rows *rows)
{
	g_hash_table_unref(rows->places);
	g_array_unref(rows->stacks);
	g_free(rows);
}

static void write_kinds(struct json_stream *json, const struct page_rows *rows)
{
	json_stream_open(json, "rowKinds", '[');
	for (enum page_row_kind kind = 0; kind < PAGE_ROW_KINDS; kind++) {
		json_stream_open(json, NULL, '{');
		json_stream_string(json, "prefix", kinds[kind].prefix);
		json_stream_string(json, "metric", kinds[kind].metric);
		json_stream_int(json, "count", rows->counts[kind]);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

/* Takes ownership of `text`, which may be NULL. */
static void write_remark(struct json_stream *json, guint row, char *text)
{
	if (!text)
		return;
	json_stream_open(json, NULL, '[');
	json_stream_int(json, NULL, row);
	json_stream_string(json, NULL, text);
	json_stream_close(json, ']');
	g_free(text);
}

/* The summary says it once if the whole run is too short. */
static char *describe_doubt(const struct stack_stats *stack)
{
	if (stack->trend.verdict != VERDICT_UNKNOWN || stack->doubt <= DOUBT_TOO_EARLY)
		return NULL;

	GString *text = g_string_new(CAUTION "No verdict:" PLAIN " ");
	g_string_append(text, doubt_phrase(stack->doubt));
	if (stack->wait_ns > 0)
		g_string_append_printf(text, "; about %s more would tell",
				       units_time(stack->wait_ns).text);
	return g_string_free(text, FALSE);
}

static char *describe_mapping(const struct mapping_stats *mapping)
{
	const char *kind = mapping_kind_name(mapping->kind);

	if (!mapping->only_reserves)
		return g_strdup_printf("Kind: %s", kind);
	return g_strdup_printf("Kind: %s. Only its address space grows, %s", kind,
			       amount_rate(mapping->trend.bytes_per_hour).text);
}

static void write_remarks(struct json_stream *json, const struct page_rows *rows,
			  const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;

	json_stream_open(json, "remarks", '[');
	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stack = process_stack(process, i);
		guint row = page_row_of(rows, PAGE_ROW_HEAP, stack->node, stack->end);
		struct flow_text flow = amount_flow(process, stack);

		write_remark(json, row, *flow.text ? g_strdup(flow.text) : NULL);
		write_remark(json, row, describe_doubt(stack));
		if (process->leaks)
			write_remark(json, row, leak_text_of_stack(listing->labeler, process, i));
	}
	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		write_remark(json, page_row_of(rows, PAGE_ROW_MAPPING, mapping->node, mapping->end),
			     describe_mapping(mapping));
	json_stream_close(json, ']');
}

void page_rows_write(struct json_stream *json, const struct page_rows *rows,
		     const struct listing *listing)
{
	json_stream_open(json, "rows", '[');
	FOR_EACH(const struct page_stack, stack, rows->stacks) {
		json_stream_int(json, NULL, stack->node == NO_NODE ? -1 : (int64_t)stack->node);
		json_stream_int(json, NULL, stack->end == STACK_COMPLETE);
	}
	json_stream_close(json, ']');
	write_kinds(json, rows);
	write_remarks(json, rows, listing);
}
