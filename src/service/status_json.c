#include "service/status_json.h"

#include <math.h>

#include "report/json_stream.h"

static void write_json_cause(struct json_stream *json, const struct plain_answer *plain,
			     const struct cause *cause)
{
	g_autofree char *place = plain_answer_place(plain, cause);

	json_stream_open(json, NULL, '{');
	json_stream_string(json, "function", cause->label->name);
	json_stream_string(json, "source", cause->label->source);
	json_stream_string(json, "place", place);
	json_stream_int(json, "stacks", cause->rows->len);
	json_stream_int(json, "bytes_per_hour", cause->bytes_per_hour);
	json_stream_real(json, "share", answer_share(plain->answer, cause->bytes_per_hour));
	json_stream_close(json, '}');
}

static void write_json_answer(struct json_stream *json, const struct tracked_row *row)
{
	static const char *const states[] = {
		[ANSWER_UNKNOWN] = "unknown", [ANSWER_LEVEL] = "level", [ANSWER_GROWING] = "growing"
	};
	AUTO(plain_answer_free) struct plain_answer *plain = row_answer(row);
	if (!plain) {
		json_stream_null(json, "answer");
		return;
	}

	const struct answer *answer = plain->answer;
	json_stream_open(json, "answer", '{');
	json_stream_string(json, "verdict", states[answer->state]);
	json_stream_int(json, "bytes_per_hour", plain_answer_bytes_per_hour(plain) ?: NOT_MEASURED);
	json_stream_int(json, "rss_bytes", answer->rss_bytes);
	json_stream_int(json, "rss_bytes_per_hour", answer->trend.bytes_per_hour);
	json_stream_open(json, "causes", '[');
	for (guint i = 0; i < MIN(answer->causes->len, MAX_CAUSES_NAMED); i++)
		write_json_cause(json, plain, cause_at(answer->causes, i));
	json_stream_close(json, ']');
	json_stream_open(json, "sentences", '[');
	FOR_EACH_POINTER(const char, sentence, plain->sentences)
		json_stream_string(json, NULL, sentence);
	json_stream_close(json, ']');
	json_stream_close(json, '}');
}

static void write_json_row(struct json_stream *json, const struct tracked_row *row)
{
	const struct process_snapshot *profile = row->profile;

	json_stream_newline(json);
	json_stream_open(json, NULL, '{');
	json_stream_string(json, "watch", row->watch);
	json_stream_int(json, "pid", row->pid);
	json_stream_string(json, "comm", profile ? profile->comm : row->comm);
	json_stream_string(json, "state", tracked_state_name(row->state));
	json_stream_string(json, "why", row->why);
	json_stream_int(json, "anon_bytes", row_anon_bytes(row));
	json_stream_int(json, "live_bytes", profile ? profile->totals.live_bytes : NOT_MEASURED);
	json_stream_real(json, "estimated_slowdown", profile ? profile->estimated_slowdown : NAN);
	json_stream_real(json, "probe_cores", profile ? profile->probe_cores : NAN);
	json_stream_int(json, "heap_in_use_bytes", row_resident(row).heap_in_use_bytes);
	json_stream_int(json, "heap_free_bytes", row_resident(row).heap_free_bytes);
	json_stream_string(json, "note", row->note);
	write_json_answer(json, row);
	json_stream_close(json, '}');
}

void status_write_json(FILE *out, const struct overview *overview)
{
	const struct archive_state *archive = &overview->archive;
	struct json_stream json = json_stream_start(out);

	json_stream_open(&json, NULL, '{');
	json_stream_int(&json, "schema", 1);
	json_stream_open(&json, "state_dir", '{');
	json_stream_string(&json, "path", archive->directory);
	json_stream_int(&json, "used_bytes", (int64_t)archive->used_bytes);
	json_stream_int(&json, "max_bytes", (int64_t)archive->max_bytes);
	json_stream_string(&json, "error", archive->trouble.code ? archive->trouble.text : NULL);
	json_stream_close(&json, '}');
	json_stream_open(&json, "watches", '[');
	FOR_EACH_POINTER(const char, watch, overview->watches)
		json_stream_string(&json, NULL, watch);
	json_stream_close(&json, ']');
	json_stream_open(&json, "processes", '[');
	FOR_EACH(const struct tracked_row, row, overview->rows)
		write_json_row(&json, row);
	json_stream_close(&json, ']');
	json_stream_close(&json, '}');
	json_stream_finish(&json);
}
