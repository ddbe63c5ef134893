#include "service/client.h"

#include <errno.h>
#include <jansson.h>
#include <poll.h>
#include <sys/socket.h>

#include "capture/reader.h"

/* Enough for the service to read the largest debug files. */
#define PATIENCE_S 300

struct sockaddr_un client_address(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
	return address;
}

int client_connect(const char *path)
{
	struct sockaddr_un address = client_address(path);
	if (strcmp(address.sun_path, path) != 0)
		return -ENAMETOOLONG;

	AUTO(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static int receive(int fd, int cancel_fd, GString *reply, struct error *err)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { cancel_fd, POLLIN, 0 } };
	char chunk[65536];

	for (;;) {
		int ready = poll(fds, G_N_ELEMENTS(fds), PATIENCE_S * 1000);
		if (ready == 0)
			return error_set(err, -ETIMEDOUT,
					 "the service has not answered for %ds; see its journal",
					 PATIENCE_S);
		if (ready < 0)
			continue;
		if (fds[1].revents)
			return error_set(err, -ECANCELED, "interrupted");

		/* A refusal may be followed by a reset, as the request was never read. */
		ssize_t got = read(fd, chunk, sizeof(chunk));
		if (got <= 0)
			return 0;
		g_string_append_len(reply, chunk, got);
	}
}

int client_ask(const char *path, const struct service_request *request, int cancel_fd,
	       struct error *err, GString **out)
{
	AUTO(close) int fd = client_connect(path);
	if (fd < 0)
		return error_set(err, fd,
				 "no service answers at %s (%s); run `systemctl start heapwatch`, "
				 "give --socket, or watch a process yourself with -p PID",
				 path, g_strerror(-fd));

	/* If this fails, the reply says why. */
	g_autofree char *line = protocol_format_request(request);
	send(fd, line, strlen(line), MSG_NOSIGNAL);

	g_autoptr(GString) reply = g_string_new(NULL);
	size_t offset;
	int rc = receive(fd, cancel_fd, reply, err);
	if (rc == 0)
		rc = protocol_parse_reply(reply->str, reply->len, err, &offset);
	if (rc == 0)
		*out = g_string_erase(MOVE(reply), 0, (gssize)offset);
	return rc;
}

int client_has_watches(const char *path, struct error *err, bool *out)
{
	struct service_request request = { REQUEST_STATUS, .json = true };
	g_autoptr(GString) reply = NULL;
	int rc = client_ask(path, &request, -1, err, &reply);
	if (!reply)
		return rc;

	json_auto_t *status = json_loadb(reply->str, reply->len, JSON_ALLOW_NUL, NULL);
	const json_t *watches = json_object_get(status, "watches");
	if (!json_is_array(watches))
		return error_set(err, -EPROTO, "the service's status cannot be read; restart it");
	*out = json_array_size(watches) > 0;
	return 0;
}

int client_snapshot(const char *path, const struct service_request *request, int cancel_fd,
		    struct error *err, struct snapshot **out)
{
	g_autoptr(GString) capture = NULL;
	int rc = client_ask(path, request, cancel_fd, err, &capture);
	if (!capture)
		return rc;
	return capture_read_bytes("the service's reply", capture->str, capture->len, err, out);
}
