#include "report/formats/json_values.h"

#include "snapshot/snapshot.h"

static void free_encoded(void *encoded)
{
	if (encoded)
		g_string_free(encoded, TRUE);
}

static GString *encode_location(const struct location *location)
{
	struct json_stream json = json_stream_start(NULL);

	for (uint32_t i = 0; i < location->symbol_count; i++) {
		const struct symbol *symbol = &location->symbols[i];
		json_stream_open(&json, NULL, '{');
		json_stream_string(&json, "function", symbol->function);
		json_stream_string(&json, "file", symbol->file);
		json_stream_int(&json, "line", symbol->line ?: NOT_MEASURED);
		json_stream_bool(&json, "inlined", symbol->inlined);
		json_stream_string(&json, "module", location->module->path);
		json_stream_int(&json, "offset", (int64_t)location->offset);
		if (language_name(symbol->language))
			json_stream_string(&json, "language", language_name(symbol->language));
		json_stream_close(&json, '}');
	}
	return json.pending;
}

struct frame_cache *frame_cache_new(const struct process_snapshot *process)
{
	struct frame_cache *cache = g_new(struct frame_cache, 1);

	*cache = (struct frame_cache){ process, g_ptr_array_new_with_free_func(free_encoded) };
	g_ptr_array_set_size(cache->encoded, (int)process->locations->len);
	return cache;
}

void frame_cache_free(struct frame_cache *cache)
{
	if (cache)
		g_ptr_array_unref(cache->encoded);
	g_free(cache);
}

void json_write_frames(struct json_stream *json, const char *key, struct frame_cache *cache,
		       uint32_t node)
{
	json_stream_open(json, key, '[');
	for (uint32_t n = node; n != NO_NODE; n = process_node(cache->process, n)->caller) {
		uint32_t location = process_node(cache->process, n)->location;
		void **encoded = &cache->encoded->pdata[location];
		if (!*encoded)
			*encoded = encode_location(process_location(cache->process, location));
		json_stream_encoded(json, *encoded);
	}
	json_stream_close(json, ']');
}

void json_write_figures(struct json_stream *json, const struct figure *list, const void *record)
{
	const char *object = NULL;

	FOR_EACH_FIGURE(figure, list) {
		if (!object && (object = figure->json[0]))
			json_stream_open(json, object, '{');
		json_stream_int(json, figure->json[1] ?: figure->key,
				record ? figure_get(figure, record) : NOT_MEASURED);
		if (object && g_strcmp0(figure[1].json[0], object) != 0) {
			json_stream_close(json, '}');
			object = NULL;
		}
	}
}

void json_write_trend(struct json_stream *json, const char *key, struct trend trend)
{
	json_stream_open(json, key, '{');
	json_stream_string(json, "verdict", verdict_name(trend.verdict));
	json_stream_int(json, "bytes_per_hour", trend.bytes_per_hour);
	json_stream_close(json, '}');
}

void json_open_line(struct json_stream *json, const char *key, char bracket)
{
	json_stream_newline(json);
	json_stream_open(json, key, bracket);
}
