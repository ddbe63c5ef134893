#include "report/formats/json_look.h"

#include "snapshot/leaks.h"
#include "snapshot/look.h"

#define NO_HOLDING UINT32_MAX

static void write_record(struct json_stream *json, const char *key, const struct figure *list,
			 const void *record)
{
	if (!record) {
		json_stream_null(json, key);
		return;
	}
	json_stream_open(json, key, '{');
	json_write_figures(json, list, record);
	json_stream_close(json, '}');
}

void json_write_resident(struct json_stream *json, const struct process_snapshot *process)
{
	struct trend trend = process_rss_trend(process);

	json_stream_newline(json);
	write_record(json, "resident", resident_figures,
		     process->look ? &process->look->resident : NULL);
	if (trend.verdict == VERDICT_UNKNOWN)
		json_stream_null(json, "rss_trend");
	else
		json_write_trend(json, "rss_trend", trend);
}

static void write_growth(struct json_stream *json, const struct growth *growth)
{
	json_write_figures(json, grown_figures, growth);
	json_write_trend(json, "trend", growth->trend);
}

static void write_arenas(struct json_stream *json, const struct look *look)
{
	json_open_line(json, "arenas", '[');
	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		json_open_line(json, NULL, '{');
		json_stream_string(json, "allocator", arena->allocator);
		json_stream_int(json, "number", arena->number);
		json_write_figures(json, arena_figures, arena);
		write_record(json, "resident", resident_figures, &arena->resident);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_holding(struct json_stream *json, struct frame_cache *cache,
			  const struct holding *holding)
{
	const struct look *look = cache->process->look;

	json_stream_open(json, NULL, '{');
	json_stream_string(json, "holder",
			   holding->holder == NO_HOLDER ? NULL
							: look_holder(look, holding->holder)->name);
	json_write_figures(json, holding_figures, holding);
	write_growth(json, &holding->growth);
	json_write_frames(json, "probable_frames", cache, holding->probable_node);
	json_stream_close(json, '}');
}

/* NULL for the blocks that no root leads to, and for the holders that are too small to name. */
static const char *name_of_root(const struct look *look, uint32_t index)
{
	const struct holder_stats *holder = index == NO_HOLDER ? NULL : look_holder(look, index);

	return holder && holder->root != ROOT_NONE && !g_str_equal(holder->name, FOLDED_NAME)
		       ? holder->name
		       : NULL;
}

/* The type's holdings are `first`, next[first] and so on, from the largest down. */
static void write_type(struct json_stream *json, struct frame_cache *cache,
		       const struct type_stats *type, uint32_t first, const uint32_t *next)
{
	const struct look *look = cache->process->look;
	uint32_t probable_node = NO_NODE;

	for (uint32_t i = first; i != NO_HOLDING && probable_node == NO_NODE; i = next[i])
		probable_node = look_holding(look, i)->probable_node;

	json_open_line(json, NULL, '{');
	json_stream_string(json, "name", type->name);
	json_stream_string(json, "kind", type_kind_name(type->kind));
	json_write_figures(json, type_figures, type);
	json_stream_string(
		json, "holder",
		first == NO_HOLDING ? NULL : name_of_root(look, look_holding(look, first)->holder));
	write_growth(json, &type->growth);
	json_write_frames(json, "probable_frames", cache, probable_node);
	json_stream_open(json, "held_by", '[');
	for (uint32_t i = first; i != NO_HOLDING; i = next[i])
		write_holding(json, cache, look_holding(look, i));
	json_stream_close(json, ']');
	json_stream_close(json, '}');
}

static void write_types(struct json_stream *json, struct frame_cache *cache)
{
	const struct look *look = cache->process->look;
	g_autofree uint32_t *first = g_new(uint32_t, look->types->len + 1);
	g_autofree uint32_t *next = g_new(uint32_t, look->holdings->len + 1);

	memset(first, 0xff, (look->types->len + 1) * sizeof(*first)); /* NO_HOLDING */
	for (uint32_t i = look->holdings->len; i-- > 0;) {
		next[i] = first[look_holding(look, i)->type];
		first[look_holding(look, i)->type] = i;
	}
	json_open_line(json, "types", '[');
	for (uint32_t i = 0; i < look->types->len; i++)
		write_type(json, cache, look_type(look, i), first[i], next);
	json_stream_close(json, ']');
}

static void write_path(struct json_stream *json, const struct look *look, uint32_t pile)
{
	g_autoptr(GArray) types = ARRAY_OF(uint32_t);

	for (uint32_t i = pile; i != NO_BRANCH; i = look_branch(look, i)->parent)
		g_array_append_val(types, look_branch(look, i)->type);
	json_stream_open(json, "path", '[');
	for (guint i = types->len; i-- > 0;)
		json_stream_string(json, NULL,
				   look_type(look, g_array_index(types, uint32_t, i))->name);
	json_stream_close(json, ']');
}

static void write_holders(struct json_stream *json, const struct look *look)
{
	g_autofree uint32_t *piles = look_piles(look);

	json_open_line(json, "holders", '[');
	for (uint32_t i = 0; i < look->holders->len; i++) {
		const struct holder_stats *holder = look_holder(look, i);
		json_open_line(json, NULL, '{');
		json_stream_string(json, "name", holder->name);
		json_stream_string(json, "root", root_kind_name(holder->root));
		json_stream_string(json, "module", holder->module);
		json_stream_bool(json, "several", holder->is_several);
		json_write_figures(json, holder_figures, holder);
		write_growth(json, &holder->growth);
		write_path(json, look, piles[i]);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_branches(struct json_stream *json, const struct look *look)
{
	json_open_line(json, "branches", '[');
	FOR_EACH(const struct branch, branch, look->branches) {
		json_open_line(json, NULL, '{');
		json_stream_int(json, "parent",
				branch->parent == NO_BRANCH ? NOT_MEASURED : branch->parent);
		json_stream_string(json, "holder", look_holder(look, branch->holder)->name);
		json_stream_string(json, "type", look_type(look, branch->type)->name);
		json_write_figures(json, branch_figures, branch);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

void json_write_contents(struct json_stream *json, struct frame_cache *cache)
{
	const struct look *look = cache->process->look;

	json_stream_newline(json);
	if (!look) {
		json_stream_null(json, "contents");
		return;
	}
	json_stream_open(json, "contents", '{');
	json_stream_int(json, "time_ns", (int64_t)look->time_ns);
	json_stream_int(json, "took_ns", (int64_t)look->took_ns);
	json_stream_int(json, "held_ns", (int64_t)look->held_ns);
	json_stream_bool(json, "stopped", look->stopped);
	json_stream_bool(json, "core", look->is_core);
	json_stream_bool(json, "judged", look->is_judged);
	json_stream_string(json, "depth", look_depth_name(look->depth));
	json_stream_int(json, "looks", look->looks);
	json_stream_int(json, "first_look_ns", (int64_t)look->first_look_ns);
	json_write_figures(json, look_figures, look);
	write_growth(json, &look->growth);
	json_stream_newline(json);
	write_record(json, "cgroup", cgroup_usage_figures,
		     look->cgroup.usage_bytes == NOT_MEASURED ? NULL : &look->cgroup);
	write_arenas(json, look);
	write_types(json, cache);
	write_holders(json, look);
	write_branches(json, look);
	json_stream_close(json, '}');
}
