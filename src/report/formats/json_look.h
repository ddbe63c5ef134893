/* report/formats/json_look.h: a process's look in the JSON report. Peeks are left out. */
#pragma once
#include "report/formats/json_values.h"

/* "resident" and "rss_trend", which are members of "memory". */
void json_write_resident(struct json_stream *json, const struct process_snapshot *process);

void json_write_contents(struct json_stream *json, struct frame_cache *cache);
