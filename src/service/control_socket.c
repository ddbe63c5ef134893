#include "service/control_socket.h"

#include <errno.h>
#include <glib-unix.h>
#include <grp.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"
#include "service/answers.h"
#include "service/client.h"
#include "service/deadlines.h"

#define MAX_CLIENTS 16
#define PART_BYTES (32 << 10)

struct control_socket {
	char *path;
	char *group;
	int fd;
	guint accepting;
	const struct service_parts *parts;
	struct deadlines *deadlines;
	GThreadPool *pool;
	int clients; /* atomic */
};

static bool send_all(int fd, const char *bytes, size_t length)
{
	for (ssize_t sent; length && (sent = send(fd, bytes, length, MSG_NOSIGNAL)) > 0;) {
		bytes += sent;
		length -= sent;
	}
	return length == 0;
}

/* A line always fits in a new socket's buffer, so this does not wait. */
static void refuse(int fd, const char *why)
{
	g_autofree char *printable = text_printable(why);
	g_autofree char *line = g_strdup_printf("error %s\n", printable);
	send_all(fd, line, strlen(line));
}

static int read_request(int fd, struct error *err, struct service_request *out)
{
	char line[PROTOCOL_MAX_REQUEST_BYTES];
	size_t length = 0;
	const char *end = NULL;

	while (!end && length < sizeof(line)) {
		ssize_t got = read(fd, line + length, sizeof(line) - length);
		if (got <= 0)
			return error_set(err, -EINVAL, "a request ends with a newline");
		length += got;
		end = memchr(line, '\n', length);
	}
	return protocol_parse_request(line, end ? (size_t)(end - line) : length, err, out);
}

static void send_reply(const struct control_socket *control, int fd, struct reply *reply)
{
	char part[PART_BYTES];
	size_t length =
		g_snprintf(part, sizeof(part), "ok %" PRIu64 "\n", reply_head(reply).body_bytes);

	for (uint64_t sent_bytes = 0; length && send_all(fd, part, length);) {
		deadlines_advance(control->deadlines, fd, sent_bytes, length);
		sent_bytes += length;
		length = reply_read(reply, part, sizeof(part));
	}
}

static void serve(void *client, void *context)
{
	struct control_socket *control = context;
	AUTO(close) int fd = GPOINTER_TO_INT(client) - 1;
	AUTO(reply_free) struct reply *reply = NULL;
	struct service_request request;
	struct error err;

	deadlines_set(control->deadlines, fd, DEADLINE_REQUEST_NS);
	int rc = read_request(fd, &err, &request);
	deadlines_set(control->deadlines, fd, DEADLINE_ANSWER_NS);
	if (rc == 0)
		rc = answer_request(control->parts, &request, fd, &err, &reply);

	deadlines_set(control->deadlines, fd, DEADLINE_REPLY_NS);
	if (rc < 0)
		refuse(fd, err.text);
	else
		send_reply(control, fd, reply);
	deadlines_clear(control->deadlines, fd);
	g_atomic_int_add(&control->clients, -1);
}

static bool peer_has_group(int fd, gid_t wanted)
{
	socklen_t bytes = NGROUPS_MAX * sizeof(gid_t);
	g_autofree gid_t *groups = g_malloc(bytes);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) < 0)
		return false;
	for (size_t i = 0; i < bytes / sizeof(gid_t); i++) {
		if (groups[i] == wanted)
			return true;
	}
	return false;
}

/* By the credentials that the kernel recorded at connect, which a client cannot choose. */
static bool may_enter(const struct control_socket *control, int fd)
{
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return false;
	if (peer.uid == 0)
		return true;

	const struct group *group = getgrnam(control->group);
	return group && (peer.gid == group->gr_gid || peer_has_group(fd, group->gr_gid));
}

static gboolean admit(int listener, GIOCondition condition G_GNUC_UNUSED, void *context)
{
	struct control_socket *control = context;
	AUTO(close) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0) {
		/* Out of descriptors, the client stays queued, and this would spin. */
		if (errno == EMFILE || errno == ENFILE)
			g_usleep(G_USEC_PER_SEC / 10);
	} else if (!may_enter(control, fd)) {
		g_autofree char *why = g_strdup_printf("the service answers only root and the "
						       "group %s; use sudo, or join the group",
						       control->group);
		refuse(fd, why);
	} else if (g_atomic_int_get(&control->clients) == MAX_CLIENTS) {
		refuse(fd,
		       "the service has " G_STRINGIFY(MAX_CLIENTS) " clients already; try again");
	} else {
		g_atomic_int_inc(&control->clients);
		/* A pool takes no NULL. */
		g_thread_pool_push(control->pool, GINT_TO_POINTER(MOVE_FD(fd) + 1), NULL);
	}
	return G_SOURCE_CONTINUE;
}

/* A service that was killed leaves its socket behind. */
static int clear_the_way(const char *path, struct error *err)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return 0;

	AUTO(close) int other = client_connect(path);
	if (!S_ISSOCK(status.st_mode) || other != -ECONNREFUSED)
		return error_set(err, -EADDRINUSE, "%s is %s; choose another `socket`", path,
				 S_ISSOCK(status.st_mode) ? "in use" : "there, and is no socket");
	unlink(path);
	return 0;
}

/* Anyone may connect, in order to be told who is admitted. */
static int open_listener(const char *path, struct error *err)
{
	int rc = clear_the_way(path, err);
	if (rc < 0)
		return rc;

	g_autofree char *directory = g_path_get_dirname(path);
	if (mkdir(directory, 0755) == 0)
		chmod(directory, 0755);

	struct sockaddr_un address = client_address(path);
	AUTO(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(path, 0666) < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(err, -errno, "cannot listen on %s: %s; choose another `socket`",
				 path, g_strerror(errno));
	return MOVE_FD(fd);
}

int control_socket_start(const struct config *config, const struct service_parts *parts,
			 struct error *err, struct control_socket **out)
{
	int fd = open_listener(config->socket, err);
	if (fd < 0)
		return fd;

	struct control_socket *control =
		NEW(struct control_socket, .path = g_strdup(config->socket),
		    .group = g_strdup(config->group), .fd = fd, .parts = parts,
		    .deadlines = deadlines_new());
	control->pool = g_thread_pool_new(serve, control, MAX_CLIENTS, FALSE, NULL);
	control->accepting = g_unix_fd_add(fd, G_IO_IN, admit, control);
	*out = control;
	return 0;
}

void control_socket_stop(struct control_socket *control)
{
	g_source_remove(control->accepting);
	unlink(control->path);
	close(control->fd);
	deadlines_expire(control->deadlines);
	g_thread_pool_free(control->pool, FALSE, TRUE);
	deadlines_free(control->deadlines);
	g_free(control->group);
	g_free(control->path);
	g_free(control);
}

void control_socket_tick(struct control_socket *control)
{
	deadlines_enforce(control->deadlines);
}
