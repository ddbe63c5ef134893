/* service/protocol.h: what is said on the control socket. It does no I/O.
 *
 * The client sends one line: `status [json]`, or `snapshot [pid=N] [watch=NAME] [ended] [leaks]`.
 * The service answers `ok LENGTH`, a newline and that many bytes, or `error TEXT`, and hangs up. A
 * snapshot travels as a .hw capture. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "service/watch.h"

#define PROTOCOL_MAX_REQUEST_BYTES 256

enum request_kind {
	REQUEST_STATUS,
	REQUEST_SNAPSHOT,
};

struct service_request {
	enum request_kind kind;
	bool json;
	uint32_t pid;			      /* or 0 for any */
	char watch[WATCH_MAX_NAME_BYTES + 1]; /* or empty for any */
	bool with_ended;
	bool scans_leaks;
};

/* With its newline. Release it with g_free. */
char *protocol_format_request(const struct service_request *request);

/* Any bytes at all, without the newline. */
int protocol_parse_request(const char *line, size_t length, struct error *err,
			   struct service_request *out);

/* A whole reply. Gives where its body starts, or the service's refusal as the error. */
int protocol_parse_reply(const char *reply, size_t length, struct error *err, size_t *body_offset);
