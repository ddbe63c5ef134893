/* report/json_stream.h: writes a JSON document as it is made, so that its size does not
 * matter. Keys are our own and need no escapes. A NULL key is for an element of an array. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_stream {
	FILE *out; /* or NULL, to collect a fragment in `pending` */
	GString *pending;
	bool needs_comma;
	bool needs_newline;
};

struct json_stream json_stream_start(FILE *out);
void json_stream_finish(struct json_stream *json); /* writes what is pending, and releases it */

void json_stream_open(struct json_stream *json, const char *key, char bracket);
void json_stream_close(struct json_stream *json, char bracket);
void json_stream_newline(struct json_stream *json); /* before the next value */

/* NOT_MEASURED, NAN and NULL are null. Bytes that are not UTF-8 become U+FFFD. */
void json_stream_int(struct json_stream *json, const char *key, int64_t value);
void json_stream_real(struct json_stream *json, const char *key, double value);
void json_stream_bool(struct json_stream *json, const char *key, bool value);
void json_stream_string(struct json_stream *json, const char *key, const char *value);
void json_stream_null(struct json_stream *json, const char *key);
/* One or more values that are JSON already. */
void json_stream_encoded(struct json_stream *json, const GString *elements);
