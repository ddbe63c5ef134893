/* service/remote.h: a running service as a source of snapshots. The service forgets what has
 * ended, but here each process keeps its place, as views expect. */
#pragma once
#include "service/protocol.h"
#include "snapshot/source.h"

/* Fails at once if the service does not answer. It borrows the patterns, which are those of
 * snapshot_filter. */
int remote_open(const char *path, const struct service_request *request, GRegex *focus,
		GRegex *ignore, struct error *err, struct source **out);
void remote_close(struct source *source);
DEFINE_AUTO(struct source, remote_close)
