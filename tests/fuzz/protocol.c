/* Requests and replies on the control socket. */
#include "service/protocol.h"

#include "support/fuzz.h"

/* What the service takes, the client can say, and it then means the same. */
static bool try_request(const char *line, size_t size)
{
	struct service_request request, again;
	struct error err;

	int rc = protocol_parse_request(line, size, &err, &request);
	if (rc < 0) {
		check_refusal(rc, &err);
		return false;
	}
	g_assert_true(!*request.watch || watch_name_is_valid(request.watch));

	g_autofree char *said = protocol_format_request(&request);
	g_assert_cmpint(protocol_parse_request(said, strlen(said) - 1, &err, &again), ==, 0);
	g_assert_true(again.kind == request.kind && again.json == request.json &&
		      again.pid == request.pid && again.with_ended == request.with_ended &&
		      again.scans_leaks == request.scans_leaks);
	g_assert_cmpstr(again.watch, ==, request.watch);
	return true;
}

/* A reply that was cut short never passes for a whole one. */
static bool try_reply(const char *reply, size_t size)
{
	struct error err;
	size_t body;

	int rc = protocol_parse_reply(reply, size, &err, &body);
	if (rc < 0) {
		check_refusal(rc, &err);
		return false;
	}
	g_assert_cmpuint(body, <=, size);
	g_assert_cmpint(reply[body - 1], ==, '\n');
	for (size_t cut = 0; cut < size; cut++)
		g_assert_cmpint(protocol_parse_reply(reply, cut, &err, &body), <, 0);
	return true;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return try_request((const char *)data, size) || try_reply((const char *)data, size);
}

void fuzz_seeds(void)
{
	seed_text("status json");
	seed_text("snapshot pid=42 watch=web ended leaks");
	seed_text("ok 5\nhello");
	refused("error \n", strlen("error \n"));
}
