#include "service/answers.h"

#include <errno.h>

#include "service/status.h"
#include "store/writer.h"

static void answer_status(const struct holdings *holdings, bool json, FILE *out)
{
	AUTO(overview_free) struct overview *overview = overview_take(holdings);
	(json ? status_write_json : status_write_text)(out, overview);
}

int answer_request(const struct holdings *holdings, const struct service_request *request,
		   FILE *out, struct error *err)
{
	struct query query = { *request->watch ? request->watch : NULL, request->pid,
			       request->with_ended };

	tracker_refresh(holdings->tracker, &query);
	if (request->kind == REQUEST_STATUS) {
		answer_status(holdings, request->json, out);
		return 0;
	}

	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	int rc = holdings_snapshot(holdings, &query, err, &snapshot);
	return rc < 0 ? rc : store_write_stream(out, NULL, snapshot, err);
}
