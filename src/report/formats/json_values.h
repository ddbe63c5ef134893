/* report/formats/json_values.h: the values that recur in the JSON report. */
#pragma once
#include "report/json_stream.h"
#include "snapshot/figure_table.h"

/* Each location is encoded once, though it may be in thousands of stacks. */
struct frame_cache {
	const struct process_snapshot *process;
	GPtrArray *encoded; /* GString *: for each location, its frames or NULL */
};

struct frame_cache *frame_cache_new(const struct process_snapshot *process);
void frame_cache_free(struct frame_cache *cache);
DEFINE_AUTO(struct frame_cache, frame_cache_free)

void json_write_frames(struct json_stream *json, const char *key, struct frame_cache *cache,
		       uint32_t node);

/* With no record, every figure is null. */
void json_write_figures(struct json_stream *json, const struct figure *list, const void *record);
void json_write_trend(struct json_stream *json, const char *key, struct trend trend);

/* Each element of the long arrays, and each section, has a line of its own. */
void json_open_line(struct json_stream *json, const char *key, char bracket);
