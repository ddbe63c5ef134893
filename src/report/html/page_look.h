/* report/html/page_look.h: what the HTML page knows of a look. Peeks are no part of it. */
#pragma once
#include "report/json_stream.h"
#include "report/views/listing.h"

/* Writes the member "look" of the listing's process, which is null if it has none. */
void page_look_write(struct json_stream *json, const struct listing *listing);
