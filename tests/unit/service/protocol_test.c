#include "service/protocol.h"

#include <criterion/criterion.h>
#include <errno.h>

static int parse(const char *line, struct service_request *out)
{
	return protocol_parse_request(line, strlen(line), &(struct error){ 0 }, out);
}

Test(protocol, a_request_says_what_is_wanted)
{
	struct service_request request;

	cr_assert_eq(parse("snapshot pid=42 watch=api ended\r", &request), 0);
	cr_expect(request.kind == REQUEST_SNAPSHOT && request.pid == 42 && request.with_ended);
	cr_expect_str_eq(request.watch, "api");
	cr_assert_eq(parse("status json", &request), 0);
	cr_expect(request.kind == REQUEST_STATUS && request.json);
}

Test(protocol, anything_else_is_refused)
{
	static const char *const lines[] = {
		"",
		"Status",
		"status pid=1",
		"snapshot json",
		"snapshot pid=0",
		"snapshot pid=4294967297",
		"snapshot watch=",
		"snapshot watch=a/b",
		"snapshot watch=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
		cr_expect_eq(parse(lines[i], &(struct service_request){ 0 }), -EINVAL, "%s",
			     lines[i]);
}

Test(protocol, whatever_is_accepted_survives_a_round_trip)
{
	static const char *const pieces[] = {
		"status", "snapshot", " ",	 " ",	 " pid=", "7",
		" ended", " json",    " watch=", "\xff", "\n",	  "a"
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int accepted = 0;

	for (int round = 0; round < 20000; round++) {
		g_autoptr(GString) line = g_string_new(pieces[round % 2]);
		for (int count = round % 7; count > 0; count--)
			g_string_append(line, pieces[g_rand_int(random) % G_N_ELEMENTS(pieces)]);

		struct service_request first, second;
		if (parse(line->str, &first) < 0)
			continue;
		g_autofree char *once = protocol_format_request(&first);
		cr_assert_eq(parse(once, &second), 0);
		g_autofree char *twice = protocol_format_request(&second);
		cr_assert_str_eq(once, twice);
		accepted++;
	}
	cr_expect_gt(accepted, 1000);
}

Test(protocol, only_a_whole_reply_is_taken)
{
	const char reply[] = "ok 5\nab\ncd";
	struct error err;
	size_t offset;

	cr_assert_eq(protocol_parse_reply(reply, strlen(reply), &err, &offset), 0);
	cr_expect_str_eq(reply + offset, "ab\ncd");
	for (size_t length = 0; length < strlen(reply); length++)
		cr_expect_lt(protocol_parse_reply(reply, length, &err, &offset), 0);
	cr_expect_lt(protocol_parse_reply("error busy\n", 11, &err, &offset), 0);
	cr_expect_str_eq(err.text, "busy");
}
