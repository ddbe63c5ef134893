/* service/control_socket.h: admits root and one group, and serves each client on a thread of its
 * own. It accepts on the default main context, whose thread makes all of these calls. */
#pragma once
#include "service/config.h"
#include "service/service_parts.h"

struct control_socket;

int control_socket_start(const struct config *config, const struct service_parts *parts,
			 struct error *err, struct control_socket **out);
void control_socket_stop(struct control_socket *control);

/* Hangs up on slow clients. Call it about once a second. */
void control_socket_tick(struct control_socket *control);
