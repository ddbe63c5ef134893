#include "report/html/page_look.h"

#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/look_names.h"
#include "report/text/resident_text.h"
#include "report/views/stack_text.h"
#include "report/views/type_rows.h"

static void put_text(struct json_stream *json, const char *key, char *text)
{
	json_stream_string(json, key, text);
	g_free(text);
}

static void write_parts(struct json_stream *json, const char *key, const struct figure *figures,
			const void *record)
{
	json_stream_open(json, key, '[');
	FOR_EACH_FIGURE(figure, figures) {
		json_stream_open(json, NULL, '{');
		json_stream_string(json, "title", figure->title);
		json_stream_string(json, "meaning", figure->meaning);
		json_stream_int(json, "bytes", figure_get(figure, record));
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_type(struct json_stream *json, const struct listing *listing,
		       const struct type_row *row, bool has_trends)
{
	const struct look *look = listing->process->look;
	const struct holding *sum = &row->sum;

	json_stream_open(json, NULL, '{');
	put_text(json, "name", type_row_name(look, row, ANY_NAME_WIDTH));
	put_text(json, "holder",
		 sum->holder == NO_HOLDER ? NULL : type_row_holder(look, row, ANY_NAME_WIDTH));
	json_stream_int(json, "bytes", sum->bytes);
	json_stream_int(json, "blocks", sum->blocks);
	json_stream_int(json, "grown", sum->growth.grown_bytes);
	json_stream_int(json, "growth", trend_growth(sum->growth.trend));
	json_stream_string(json, "trend", has_trends ? amount_trend(sum->growth.trend).text : NULL);
	json_stream_int(json, "unreachable", row->unreachable_bytes);
	put_text(json, "probable",
		 sum->probable_node == NO_NODE
			 ? NULL
			 : stack_origin(listing->labeler, sum->probable_node, ANY_NAME_WIDTH));
	json_stream_close(json, '}');
}

static void write_types(struct json_stream *json, const struct listing *listing)
{
	g_autoptr(GArray) rows =
		type_rows_new(listing->process, BY_TYPE, listing->request.options.sort);

	json_stream_open(json, "types", '[');
	FOR_EACH(const struct type_row, row, rows)
		write_type(json, listing, row, look_has_trends(listing->process));
	json_stream_close(json, ']');
}

static const char *kind_of(const struct look *look, const struct holder_node *node)
{
	if (node->type != NO_TYPE)
		return type_kind_phrase(look_type(look, node->type)->kind);
	return look_is_held(look, node->holder) ? "holder" : "";
}

/* The pairs of a holder and a type that grow. */
static GHashTable *find_growing(const struct process_snapshot *process)
{
	GHashTable *growing = g_hash_table_new(NULL, NULL);

	FOR_EACH(const struct holding, holding, process->look->holdings) {
		if (trend_growth(holding->growth.trend) > 0)
			g_hash_table_add(growing, GSIZE_TO_POINTER((gsize)holding->holder << 32 |
								   holding->type));
	}
	return growing;
}

static void write_tree(struct json_stream *json, const struct process_snapshot *process)
{
	const struct look *look = process->look;
	g_autoptr(GArray) tree = holder_tree_new(look);
	g_autoptr(GHashTable) growing = find_growing(process);

	json_stream_open(json, "tree", '[');
	FOR_EACH(const struct holder_node, node, tree) {
		void *pair = GSIZE_TO_POINTER((gsize)node->holder << 32 | node->type);
		json_stream_open(json, NULL, '{');
		json_stream_int(json, "parent", node->depth ? (int64_t)node->parent : -1);
		put_text(json, "name", name_of_holder_node(look, node, ANY_NAME_WIDTH));
		json_stream_string(json, "kind", kind_of(look, node));
		json_stream_int(json, "ownBytes", node->own_bytes);
		json_stream_bool(json, "isGrowing", g_hash_table_contains(growing, pair));
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

void page_look_write(struct json_stream *json, const struct listing *listing)
{
	const struct look *look = listing->process->look;

	if (!look) {
		json_stream_string(json, "look", NULL);
		return;
	}
	json_stream_open(json, "look", '{');
	json_stream_int(json, "timeNs", (int64_t)look->time_ns);
	json_stream_int(json, "rssBytes", look->rss_bytes);
	json_stream_bool(json, "hasHolders", look->holders->len);
	json_stream_int(json, "partCount", RESIDENT_PARTS);
	write_parts(json, "resident", resident_figures, &look->resident);
	write_types(json, listing);
	write_tree(json, listing->process);
	json_stream_close(json, '}');
}
