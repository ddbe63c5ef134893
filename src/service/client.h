/* service/client.h: the other end of the control socket. */
#pragma once
#include <sys/un.h>

#include "service/protocol.h"

struct sockaddr_un client_address(const char *path);
int client_connect(const char *path); /* a descriptor, or a negative errno */

/* Gives the body of the reply. A wait for it ends with -ECANCELED once `cancel_fd` is readable,
 * unless that is -1. */
int client_ask(const char *path, const struct service_request *request, int cancel_fd,
	       struct error *err, GString **out);

int client_has_watches(const char *path, struct error *err, bool *out);

int client_snapshot(const char *path, const struct service_request *request, int cancel_fd,
		    struct error *err, struct snapshot **out);
