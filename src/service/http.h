/* service/http.h: the read-only HTTP server, on a thread of its own. */
#pragma once
#include "service/config.h"
#include "service/service_parts.h"

struct http;

int http_start(const struct listen_address *address, const struct service_parts *parts,
	       struct error *err, struct http **out);
void http_stop(struct http *http);
DEFINE_AUTO(struct http, http_stop)

/* Hangs up on slow clients. Call it about once a second. */
void http_tick(struct http *http);
