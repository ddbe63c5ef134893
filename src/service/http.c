#include "service/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "base/log.h"
#include "service/deadlines.h"
#include "service/routes.h"

#define MAX_CONNECTIONS 32
#define MAX_REQUEST_BYTES (16 << 10)
/* What is ready for each client, here and again in the kernel, which charges that to heapwatch. */
#define PART_BYTES (32 << 10)

struct http {
	struct MHD_Daemon *server;
	const struct service_parts *parts;
	struct deadlines *deadlines;
	GMutex lock;
	GThreadPool *waiters; /* a thread for each request for a report; NULL once it is stopping */
};

/* One request, from when its head has been read until its connection is done with. */
struct exchange {
	struct http *http;
	struct MHD_Connection *connection;
	int fd;
	struct visit visit;
	struct reply *reply;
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

static void end_exchange(void *context G_GNUC_UNUSED,
			 struct MHD_Connection *connection G_GNUC_UNUSED, void **own,
			 enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
	g_autofree struct exchange *exchange = MOVE(*own);
	if (exchange && exchange->reply)
		reply_free(exchange->reply);
}

static enum MHD_Result respond(const struct exchange *exchange, int status,
			       const char *content_type, struct MHD_Response *response)
{
	deadlines_set(exchange->http->deadlines, exchange->fd, DEADLINE_REPLY_NS);
	MHD_add_response_header(response, "Content-Type", content_type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Allow", "GET, HEAD");
	/* One request to a connection, so that the deadlines cover all of it. */
	MHD_add_response_header(response, "Connection", "close");
	enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static ssize_t read_part(void *context, uint64_t sent_bytes, char *buffer, size_t size)
{
	struct exchange *exchange = context;
	size_t length = reply_read(exchange->reply, buffer, size);

	deadlines_advance(exchange->http->deadlines, exchange->fd, sent_bytes, length);
	return length ? (ssize_t)length : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
	if (!exchange->reply)
		return MHD_NO;

	struct reply_head head = reply_head(exchange->reply);
	return respond(exchange, head.status, head.content_type,
		       MHD_create_response_from_callback(head.body_bytes, PART_BYTES, read_part,
							 exchange, NULL));
}

/* Takes ownership of `fd`. */
static enum MHD_Result send_file(const struct exchange *exchange, int fd, const char *content_type)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return respond(exchange, MHD_HTTP_OK, content_type,
		       MHD_create_response_from_fd(status.st_size, fd));
}

static struct reply_head write_answer(const void *context, FILE *out)
{
	const struct exchange *exchange = context;
	return routes_answer(exchange->http->parts, &exchange->visit, out);
}

static struct reply_head write_read_only(const void *context G_GNUC_UNUSED, FILE *out)
{
	fputs("heapwatch is read-only here; use GET\n", out);
	return (struct reply_head){ MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain", 0 };
}

static ssize_t length_of(const char *text)
{
	return text ? (ssize_t)strlen(text) : -1;
}

static void await_report(void *data, void *unused G_GNUC_UNUSED)
{
	struct exchange *exchange = data;
	const struct visit *visit = &exchange->visit;
	/* With their lengths, no two queries read alike. */
	g_autofree char *key =
		g_strdup_printf("%s %zd %zd %s%s", visit->path, length_of(visit->pid),
				length_of(visit->watch), visit->pid ?: "", visit->watch ?: "");

	exchange->reply = reply_await(exchange->http->parts->replies, key, exchange->fd,
				      write_answer, exchange);
	MHD_resume_connection(exchange->connection);
}

/* The server's one thread goes on with the other clients meanwhile. */
static enum MHD_Result begin_report(struct exchange *exchange)
{
	struct http *http = exchange->http;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&http->lock);
	if (!http->waiters)
		return MHD_NO;

	deadlines_set(http->deadlines, exchange->fd, DEADLINE_ANSWER_NS);
	MHD_suspend_connection(exchange->connection);
	g_thread_pool_push(http->waiters, exchange, NULL);
	return MHD_YES;
}

/* For a report it is called again, once that is ready. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version G_GNUC_UNUSED,
			      const char *upload G_GNUC_UNUSED, size_t *upload_bytes G_GNUC_UNUSED,
			      void **own)
{
	if (*own)
		return send_reply(*own);

	struct http *http = context;
	struct visit visit = {
		path, MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "pid"),
		MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "watch")
	};
	struct exchange *exchange =
		NEW(struct exchange, http, connection, fd_of(connection), .visit = visit);
	*own = exchange;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
		exchange->reply = reply_make(http->parts->replies, write_read_only, NULL);
		return send_reply(exchange);
	}
	if (routes_is_report(&exchange->visit))
		return begin_report(exchange);

	const char *content_type = NULL;
	int file_fd = routes_open_file(http->parts, &exchange->visit, &content_type);
	if (file_fd >= 0)
		return send_file(exchange, file_fd, content_type);
	exchange->reply = reply_make(http->parts->replies, write_answer, exchange);
	return send_reply(exchange);
}

/* The library would not say why it failed. Port 0 is replaced by the one that was given. */
static int open_listener(struct listen_address *address, struct error *err)
{
	AUTO(close) int fd = socket(address->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	g_autofree char *text = listen_address_text(address);
	struct sockaddr *name = (struct sockaddr *)&address->address;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ PART_BYTES }, sizeof(int)) < 0 ||
	    bind(fd, name, address->length) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, name, &address->length) < 0)
		return error_set(err, -errno, "cannot listen on %s: %s; choose another `listen`",
				 text, g_strerror(errno));
	return MOVE_FD(fd);
}

int http_start(const struct listen_address *address, const struct service_parts *parts,
	       struct error *err, struct http **out)
{
	struct listen_address bound = *address;
	int fd = open_listener(&bound, err);
	if (fd < 0)
		return fd;

	AUTO(http_stop)
	struct http *http =
		NEW(struct http, NULL, parts, deadlines_new(),
		    .waiters = g_thread_pool_new(await_report, NULL, MAX_CONNECTIONS, FALSE, NULL));
	http->server = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, answer,
		http, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
		MHD_OPTION_NOTIFY_CONNECTION, note_connection, http, MHD_OPTION_NOTIFY_COMPLETED,
		end_exchange, NULL, MHD_OPTION_END);
	if (!http->server)
		return error_set(err, -EAGAIN,
				 "cannot start the HTTP server; "
				 "check the limits on threads and open files");

	g_autofree char *text = listen_address_text(&bound);
	log_notice("serving http://%s/", text);
	*out = MOVE(http);
	return 0;
}

void http_stop(struct http *http)
{
	/* The library cannot stop while a connection is suspended. */
	g_mutex_lock(&http->lock);
	GThreadPool *waiters = MOVE(http->waiters);
	g_mutex_unlock(&http->lock);
	deadlines_expire(http->deadlines);
	g_thread_pool_free(waiters, FALSE, TRUE);

	if (http->server)
		MHD_stop_daemon(http->server);
	deadlines_free(http->deadlines);
	g_free(http);
}

void http_tick(struct http *http)
{
	deadlines_enforce(http->deadlines);
}
