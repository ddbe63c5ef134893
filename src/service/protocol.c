#include "service/protocol.h"

#include <errno.h>

#define OTHER_VERSION "restart the service if heapwatch has been upgraded"

char *protocol_format_request(const struct service_request *request)
{
	GString *line = g_string_new(request->kind == REQUEST_STATUS ? "status" : "snapshot");

	if (request->json)
		g_string_append(line, " json");
	if (request->pid)
		g_string_append_printf(line, " pid=%u", request->pid);
	if (*request->watch)
		g_string_append_printf(line, " watch=%s", request->watch);
	if (request->with_ended)
		g_string_append(line, " ended");
	if (request->scans_leaks)
		g_string_append(line, " leaks");
	return g_string_free(g_string_append_c(line, '\n'), FALSE);
}

static const char *after(const char *text, const char *prefix)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

static bool take_word(const char *word, struct service_request *request)
{
	const char *pid = after(word, "pid=");
	const char *watch = after(word, "watch=");
	guint64 number;

	if (request->kind == REQUEST_STATUS)
		return (request->json = strcmp(word, "json") == 0);
	if (pid && g_ascii_string_to_unsigned(pid, 10, 1, G_MAXINT32, &number, NULL))
		request->pid = number;
	else if (watch && watch_name_is_valid(watch))
		g_strlcpy(request->watch, watch, sizeof(request->watch));
	else if (strcmp(word, "ended") == 0)
		request->with_ended = true;
	else if (strcmp(word, "leaks") == 0)
		request->scans_leaks = true;
	else
		return false;
	return true;
}

int protocol_parse_request(const char *line, size_t length, struct error *err,
			   struct service_request *out)
{
	if (length >= PROTOCOL_MAX_REQUEST_BYTES || memchr(line, '\0', length))
		return error_set(err, -EINVAL, "a request is one line of text, under %d bytes",
				 PROTOCOL_MAX_REQUEST_BYTES);

	g_autofree char *text = g_strstrip(g_strndup(line, length));
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	struct service_request request = { 0 };

	if (g_strcmp0(words[0], "snapshot") == 0)
		request.kind = REQUEST_SNAPSHOT;
	else if (g_strcmp0(words[0], "status") != 0)
		return error_set(err, -EINVAL, "unknown request '%s'; " OTHER_VERSION, text);
	for (char **word = words + 1; *word; word++) {
		if (**word && !take_word(*word, &request))
			return error_set(err, -EINVAL, "%s does not take '%s'; " OTHER_VERSION,
					 words[0], *word);
	}
	*out = request;
	return 0;
}

int protocol_parse_reply(const char *reply, size_t length, struct error *err, size_t *body_offset)
{
	const char *end = memchr(reply, '\n', MIN(length, 2 * sizeof(err->text)));
	g_autofree char *head = end ? g_strndup(reply, end - reply) : g_strdup("");
	const char *refusal = after(head, "error ");
	const char *size = after(head, "ok ");
	guint64 body_bytes = 0;

	if (refusal && *refusal)
		return error_set(err, -EREMOTEIO, "%s", refusal);
	if (length &&
	    !(size && g_ascii_string_to_unsigned(size, 10, 0, G_MAXINT64, &body_bytes, NULL)))
		return error_set(err, -EPROTO, "the answer is not heapwatch's; check --socket");
	if (!end || body_bytes != length - (end + 1 - reply))
		return error_set(err, -ECONNRESET,
				 "the service hung up before it had answered; try again");
	*body_offset = end + 1 - reply;
	return 0;
}
