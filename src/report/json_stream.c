#include "report/json_stream.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#include "snapshot/snapshot.h"

#define FLUSH_BYTES (256 << 10)

struct json_stream json_stream_start(FILE *out)
{
	return (struct json_stream){ .out = out, .pending = g_string_new(NULL) };
}

static void flush(struct json_stream *json)
{
	fwrite(json->pending->str, 1, json->pending->len, json->out);
	g_string_truncate(json->pending, 0);
}

void json_stream_finish(struct json_stream *json)
{
	g_string_append_c(json->pending, '\n');
	flush(json);
	g_string_free(MOVE(json->pending), TRUE);
}

static void begin_value(struct json_stream *json, const char *key)
{
	if (json->out && json->pending->len >= FLUSH_BYTES)
		flush(json);
	if (json->needs_comma)
		g_string_append_c(json->pending, ',');
	if (json->needs_newline)
		g_string_append_c(json->pending, '\n');
	json->needs_comma = true;
	json->needs_newline = false;
	if (key) {
		g_string_append_c(json->pending, '"');
		g_string_append(json->pending, key);
		g_string_append(json->pending, "\":");
	}
}

static void put_text(struct json_stream *json, const char *key, const char *text)
{
	begin_value(json, key);
	g_string_append(json->pending, text);
}

void json_stream_encoded(struct json_stream *json, const GString *elements)
{
	begin_value(json, NULL);
	g_string_append_len(json->pending, elements->str, (gssize)elements->len);
}

void json_stream_open(struct json_stream *json, const char *key, char bracket)
{
	put_text(json, key, (char[]){ bracket, 0 });
	json->needs_comma = false;
}

void json_stream_close(struct json_stream *json, char bracket)
{
	g_string_append_c(json->pending, bracket);
	json->needs_comma = true;
}

void json_stream_newline(struct json_stream *json)
{
	json->needs_newline = true;
}

void json_stream_int(struct json_stream *json, const char *key, int64_t value)
{
	char text[24] = "null";

	if (value != NOT_MEASURED)
		g_snprintf(text, sizeof(text), "%" PRId64, value);
	put_text(json, key, text);
}

void json_stream_null(struct json_stream *json, const char *key)
{
	put_text(json, key, "null");
}

void json_stream_bool(struct json_stream *json, const char *key, bool value)
{
	put_text(json, key, value ? "true" : "false");
}

static int append_encoded(const char *text, size_t length, void *pending)
{
	g_string_append_len(pending, text, (gssize)length);
	return 0;
}

/* Takes the reference. All outside ASCII is escaped, as the output may go to a terminal. */
static void put_value(struct json_stream *json, const char *key, json_t *value)
{
	begin_value(json, key);
	json_dump_callback(value, append_encoded, json->pending,
			   JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
	json_decref(value);
}

void json_stream_real(struct json_stream *json, const char *key, double value)
{
	put_value(json, key, isfinite(value) ? json_real(value) : json_null());
}

void json_stream_string(struct json_stream *json, const char *key, const char *value)
{
	g_autofree char *valid = value ? g_utf8_make_valid(value, -1) : NULL;
	put_value(json, key, valid ? json_string_nocheck(valid) : json_null());
}
