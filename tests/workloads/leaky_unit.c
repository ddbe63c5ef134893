/* A server for a systemd unit. It idles, and at SIGUSR1 leaks until it is killed. At SIGUSR2 it
 * leaks 16 MiB. */
#include <signal.h>

#include "workload.h"

#define SESSION_BYTES (64 << 10)

FRAME static void open_session(void)
{
	void *session = malloc(SESSION_BYTES);

	REQUIRE(session);
	memset(session, 1, SESSION_BYTES);
}

int main(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (;;) {
		int signal = sigwaitinfo(&signals, NULL);
		for (long i = 0; signal == SIGUSR1 || (signal == SIGUSR2 && i < 256); i++) {
			open_session();
			usleep(1000);
		}
	}
}
