/* A server with next to nothing to do. What little it runs is nearly all in the allocator. */
#include "workload.h"

#define CALLS_PER_REQUEST 20
#define BETWEEN_REQUESTS_US 20000

/* answer REQUESTS */
FRAME static void answer(const long *args)
{
	for (long request = 0; request < args[0]; request++) {
		for (int i = 0; i < CALLS_PER_REQUEST; i++)
			release(TRACK(malloc(4000), 4000));
		usleep(BETWEEN_REQUESTS_US);
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "answer", answer } };
	return serve(commands, LENGTH(commands), argc, argv);
}
