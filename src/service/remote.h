/* service/remote.h: a running service as a source of snapshots. The service forgets what has
 * ended, but here each process keeps its place, as views expect. */
#pragma once
#include "service/protocol.h"
#include "snapshot/source.h"

struct remote_service;

/* Fails at once if the service does not answer. */
int remote_open(const char *path, const struct service_request *request, struct error *err,
		struct remote_service **out);
void remote_close(struct remote_service *remote);
DEFINE_AUTO(struct remote_service, remote_close)

struct source *remote_source(struct remote_service *remote);
