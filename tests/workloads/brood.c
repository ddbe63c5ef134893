/* Forks many children, each of which allocates from STACKS different stacks. */
#include <sys/wait.h>

#include "workload.h"

#define STACK_BITS 6
#define STACKS (1 << STACK_BITS)

static void branch(unsigned path, int depth);

FRAME static void left(unsigned path, int depth)
{
	branch(path, depth);
}

FRAME static void right(unsigned path, int depth)
{
	branch(path, depth);
}

FRAME static void branch(unsigned path, int depth)
{
	if (depth)
		(path & 1 ? left : right)(path >> 1, depth - 1);
	else
		REQUIRE(malloc(24));
}

static void allocate(void)
{
	for (unsigned path = 0; path < STACKS; path++)
		branch(path, STACK_BITS);
}

static void wait_for_children(void)
{
	while (wait(NULL) > 0)
		continue;
}

static int signal_pipe[2];

/* gather COUNT: they all wait for `disperse`. */
static void gather(const long *args)
{
	REQUIRE(pipe(signal_pipe) == 0);
	for (long i = 0; i < args[0]; i++) {
		if (fork() != 0)
			continue;
		close(signal_pipe[1]);
		REQUIRE(read(signal_pipe[0], &(char){ 0 }, 1) == 0);
		allocate();
		_exit(0);
	}
}

/* disperse: those allocate, and end. */
static void disperse(const long *args)
{
	(void)args;
	close(signal_pipe[0]);
	close(signal_pipe[1]);
	wait_for_children();
}

/* relay COUNT: one after another. Each leaves heapwatch a moment to place its probes. */
static void relay(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		if (fork() == 0) {
			usleep(3000);
			allocate();
			_exit(0);
		}
		wait_for_children();
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "gather", gather },
		{ "disperse", disperse },
		{ "relay", relay },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
