#include "service/answers.h"

#include <errno.h>

#include "base/clock.h"
#include "capture/writer.h"
#include "service/status.h"
#include "service/status_json.h"

/* A profiler may be reading a large debug file. Status then makes do with the last interval. */
#define STATUS_PATIENCE_NS (2 * NS_PER_S)
#define SNAPSHOT_PATIENCE_NS (240 * NS_PER_S)

struct client_question {
	const struct service_parts *parts;
	struct query query;
	bool json;
};

static struct reply_head write_status(const void *context, FILE *out)
{
	const struct client_question *question = context;
	AUTO(overview_free) struct overview *overview = overview_take(question->parts);

	(question->json ? status_write_json : status_write_text)(out, overview);
	return (struct reply_head){ 0 };
}

/* The status is an errno. After a failure the body is its text. */
static struct reply_head write_capture(const void *context, FILE *out)
{
	const struct client_question *question = context;
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	struct error err;

	int rc = service_parts_snapshot(question->parts, &question->query, &err, &snapshot);
	if (rc == 0)
		rc = capture_write_stream(out, NULL, snapshot, &err);
	if (rc < 0)
		fputs(err.text, out);
	return (struct reply_head){ .status = rc };
}

int answer_request(const struct service_parts *parts, const struct service_request *request,
		   int client_fd, struct error *err, struct reply **out)
{
	const char *watch = *request->watch ? request->watch : NULL;
	struct query query = { watch, request->pid, request->with_ended };
	struct client_question question = { parts, query, request->json };

	if (request->kind == REQUEST_STATUS) {
		tracker_refresh(parts->tracker, &(struct query){ 0 }, STATUS_PATIENCE_NS);
		*out = reply_make(parts->replies, write_status, &question);
		return 0;
	}
	if (request->scans_leaks)
		tracker_scan_leaks(parts->tracker, &query);
	if (!tracker_refresh(parts->tracker, &query, SNAPSHOT_PATIENCE_NS))
		return error_set(err, -ETIMEDOUT,
				 "the service is still naming stacks; try again later");

	g_autofree char *key = protocol_format_request(request);
	AUTO(reply_free)
	struct reply *reply = reply_await(parts->replies, key, client_fd, write_capture, &question);
	if (!reply)
		return error_set(err, -ECANCELED, "the service is busy or stopping; try again");
	if (reply_head(reply).status < 0) {
		char text[sizeof(err->text)] = "";
		reply_read(reply, text, sizeof(text) - 1);
		return error_set(err, reply_head(reply).status, "%s", text);
	}
	*out = MOVE(reply);
	return 0;
}
