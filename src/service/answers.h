/* service/answers.h: what the service does for each request on its control socket. */
#pragma once
#include "service/service_parts.h"
#include "service/protocol.h"

/* It waits for the profilers, so that the figures are of this moment. It gives up if the client's
 * socket is shut down. */
int answer_request(const struct holdings *holdings, const struct service_request *request,
		   int client_fd, struct error *err, struct reply **out);
