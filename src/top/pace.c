#include "top/pace.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"

bool pace_wait(const struct source *source, int stop_fd, uint64_t interval_ns)
{
	struct pollfd fds[] = { { stop_fd, POLLIN, 0 }, { source->ended_fd, POLLIN, 0 } };
	uint64_t deadline_ns = clock_now_ns() + interval_ns;

	for (uint64_t left_ns = interval_ns; left_ns; left_ns = clock_ns_until(deadline_ns)) {
		struct timespec left = { left_ns / NS_PER_S, left_ns % NS_PER_S };
		if (ppoll(fds, G_N_ELEMENTS(fds), &left, NULL) >= 0 || errno != EINTR)
			break;
	}
	return fds[0].revents;
}
