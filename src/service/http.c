#include "service/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <sys/stat.h>

#include "base/log.h"
#include "service/config_keys.h"
#include "service/deadlines.h"
#include "service/routes.h"

#define MAX_CONNECTIONS 32
#define MAX_REQUEST_BYTES (16 << 10)

struct http {
	struct MHD_Daemon *server;
	const struct holdings *holdings;
	struct deadlines *deadlines;
};

static int fd_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void note_connection(void *context, struct MHD_Connection *connection,
			    void **own G_GNUC_UNUSED, enum MHD_ConnectionNotificationCode code)
{
	struct http *http = context;

	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		deadlines_set(http->deadlines, fd_of(connection), DEADLINE_REQUEST_NS);
	else
		deadlines_clear(http->deadlines, fd_of(connection));
}

/* Takes over the body, or the page's file. */
static struct MHD_Response *response_of(const struct page *page, char *body, size_t length)
{
	if (page->file_fd < 0)
		return MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_FREE);

	struct stat status = { 0 };
	fstat(page->file_fd, &status);
	free(body);
	return MHD_create_response_from_fd(status.st_size, page->file_fd);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version G_GNUC_UNUSED,
			      const char *upload G_GNUC_UNUSED, size_t *upload_bytes G_GNUC_UNUSED,
			      void **own G_GNUC_UNUSED)
{
	struct http *http = context;
	struct visit visit = {
		path,
		MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "pid"),
		MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "watch"),
	};
	struct page page = { MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain", -1 };
	char *body = NULL;
	size_t length = 0;

	deadlines_set(http->deadlines, fd_of(connection), DEADLINE_REPLY_NS);
	FILE *out = open_memstream(&body, &length);
	if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
		page = routes_answer(http->holdings, &visit, out);
	else
		fputs("heapwatch is read-only here; use GET\n", out);
	fclose(out);

	struct MHD_Response *response = response_of(&page, body, length);
	MHD_add_response_header(response, "Content-Type", page.content_type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Allow", "GET, HEAD");
	/* One request to a connection, so that a deadline covers all of it. */
	MHD_add_response_header(response, "Connection", "close");
	enum MHD_Result result = MHD_queue_response(connection, page.status, response);
	MHD_destroy_response(response);
	return result;
}

/* The library would not say why it failed. Port 0 is replaced by the one that was given. */
static int open_listener(struct listen_address *address, struct error *err)
{
	AUTO(close) int fd = socket(address->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	g_autofree char *text = listen_address_text(address);
	struct sockaddr *name = (struct sockaddr *)&address->address;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, name, address->length) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, name, &address->length) < 0)
		return error_set(err, -errno, "cannot listen on %s: %s; choose another `listen`",
				 text, g_strerror(errno));
	return MOVE_FD(fd);
}

int http_start(const struct listen_address *address, const struct holdings *holdings,
	       struct error *err, struct http **out)
{
	struct listen_address bound = *address;
	int fd = open_listener(&bound, err);
	if (fd < 0)
		return fd;

	AUTO(http_stop) struct http *http = g_new(struct http, 1);
	*http = (struct http){ NULL, holdings, deadlines_new() };
	http->server = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, http,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
		MHD_OPTION_NOTIFY_CONNECTION, note_connection, http, MHD_OPTION_END);
	if (!http->server)
		return error_set(err, -EAGAIN,
				 "cannot start the HTTP server; check the limits on "
				 "threads and open files");

	g_autofree char *text = listen_address_text(&bound);
	log_notice("serving http://%s/", text);
	*out = MOVE(http);
	return 0;
}

void http_stop(struct http *http)
{
	if (http->server)
		MHD_stop_daemon(http->server);
	deadlines_free(http->deadlines);
	g_free(http);
}

void http_tick(struct http *http)
{
	deadlines_enforce(http->deadlines);
}
