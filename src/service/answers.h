/* service/answers.h: what the service does for each request on its control socket. */
#pragma once
#include "service/holdings.h"
#include "service/protocol.h"

/* Writes the reply's body. It waits for the profilers, so that the figures are of this moment. */
int answer_request(const struct holdings *holdings, const struct service_request *request,
		   FILE *out, struct error *err);
