/* service/service_parts.h: what clients are answered from. Any thread may use it. */
#pragma once
#include "service/replies.h"
#include "service/tracker.h"

struct holdings {
	struct board *board;
	struct archive *archive;
	struct tracker *tracker;
	struct replies *replies;
};

/* From the board. It is an error to name a watch or a process that is not there, but a snapshot
 * may be empty. A process that is named and no longer runs is given as it ended. */
int holdings_snapshot(const struct holdings *holdings, const struct query *query, struct error *err,
		      struct snapshot **out);
