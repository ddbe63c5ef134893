/* Allocates and frees as many blocks, of such sizes, as it is told to. */
#include "workload.h"

static struct block held[2000000];
static size_t held_count;

static void hold(struct block block)
{
	REQUIRE(held_count < LENGTH(held));
	held[held_count++] = block;
}

/* keep COUNT SIZE */
FRAME static void keep(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		hold(TRACK(malloc(args[1]), args[1]));
}

/* keep_more COUNT SIZE: the same, from another stack. */
FRAME static void keep_more(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		hold(TRACK(malloc(args[1]), args[1]));
}

/* drop COUNT: frees the newest blocks. */
static void drop(const long *args)
{
	REQUIRE((size_t)args[0] <= held_count);
	for (long i = 0; i < args[0]; i++)
		release(held[--held_count]);
}

/* churn COUNT SIZE: frees each block at once. */
FRAME static void churn(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		release(TRACK(malloc(args[1]), args[1]));
}

/* exit STATUS */
static void leave(const long *args)
{
	exit((int)args[0]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "keep", keep },   { "keep_more", keep_more }, { "drop", drop },
		{ "churn", churn }, { "exit", leave },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
