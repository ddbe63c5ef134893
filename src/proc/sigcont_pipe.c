#include "proc/sigcont_pipe.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <unistd.h>

struct sigcont_pipe {
	int ends[2];
};

/* When one end of a pipe is closed, the kernel signals the owner of the other. */
struct sigcont_pipe *sigcont_pipe_open(uint32_t pid)
{
	struct sigcont_pipe pipe;
	if (pipe2(pipe.ends, O_CLOEXEC) < 0)
		return NULL;

	for (int end = 0; end < 2; end++) {
		fcntl(pipe.ends[end], F_SETOWN, pid);
		fcntl(pipe.ends[end], F_SETSIG, SIGCONT);
		fcntl(pipe.ends[end], F_SETFL, O_ASYNC);
	}
	return g_memdup2(&pipe, sizeof(pipe));
}

void sigcont_pipe_close(struct sigcont_pipe *pipe, bool do_send)
{
	if (!pipe)
		return;
	for (int end = 0; end < 2 && !do_send; end++)
		fcntl(pipe->ends[end], F_SETFL, 0);
	close(pipe->ends[0]);
	close(pipe->ends[1]);
	g_free(pipe);
}
