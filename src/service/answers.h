/* service/answers.h: what the service does for each request on its control socket. */
#pragma once
#include "service/protocol.h"
#include "service/service_parts.h"

/* It waits for the profilers, so that the figures are of this moment. It gives up if the client's
 * socket is shut down. */
int answer_request(const struct service_parts *parts, const struct service_request *request,
		   int client_fd, struct error *err, struct reply **out);
