#include "service/answers.h"

#include <errno.h>

#include "base/clock.h"
#include "service/status.h"
#include "store/writer.h"

/* A profiler may be reading a large debug file. Status then makes do with the last interval. */
#define STATUS_PATIENCE_NS (2 * NS_PER_S)
#define SNAPSHOT_PATIENCE_NS (240 * NS_PER_S)

static void answer_status(const struct holdings *holdings, bool json, FILE *out)
{
	tracker_refresh(holdings->tracker, &(struct query){ 0 }, STATUS_PATIENCE_NS);
	AUTO(overview_free) struct overview *overview = overview_take(holdings);
	(json ? status_write_json : status_write_text)(out, overview);
}

int answer_request(const struct holdings *holdings, const struct service_request *request,
		   FILE *out, struct error *err)
{
	struct query query = { *request->watch ? request->watch : NULL, request->pid,
			       request->with_ended };

	if (request->kind == REQUEST_STATUS) {
		answer_status(holdings, request->json, out);
		return 0;
	}
	if (request->scans_leaks)
		tracker_scan_leaks(holdings->tracker, &query);
	if (!tracker_refresh(holdings->tracker, &query, SNAPSHOT_PATIENCE_NS))
		return error_set(err, -ETIMEDOUT,
				 "the service is still naming stacks; try again later");

	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	int rc = holdings_snapshot(holdings, &query, err, &snapshot);
	return rc < 0 ? rc : store_write_stream(out, NULL, snapshot, err);
}
