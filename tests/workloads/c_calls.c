/* Calls the C allocation functions. targets.mk links it in several ways. */
#include "entry_points.h"

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "standard", standard_calls } };
	return serve(commands, LENGTH(commands), argc, argv);
}
