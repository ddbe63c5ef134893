/* Preloaded: writes the seconds from a program's constructors to its destructors into the file
 * named after the program, if there is one. Timing from outside would blur a difference of 1%. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

static double began;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((constructor)) static void start(void)
{
	began = now();
}

__attribute__((destructor)) static void stop(void)
{
	double seconds = now() - began;
	dprintf(open(program_invocation_short_name, O_WRONLY | O_TRUNC), "%f\n", seconds);
}
