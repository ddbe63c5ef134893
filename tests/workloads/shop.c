/* Stacks worth looking at in the full-screen view: a few with plain names, or very many. */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "workload.h"

static void *volatile kept;

/* stock COUNT SIZE */
FRAME static void add_stock(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		kept = malloc(args[1]);
}

FRAME static void note_order(long size)
{
	kept = malloc(size);
}

/* order COUNT SIZE */
FRAME static void take_orders(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		note_order(args[1]);
}

/* greet COUNT: through a wrapper, and frees each at once. */
FRAME static void greet(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		free(strdup("welcome"));
}

/* rent BYTES */
FRAME static void rent_space(const long *args)
{
	kept = mmap(NULL, args[0], PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(kept != MAP_FAILED);
}

/* Takes a name that would set a terminal's title, and has wide characters. */
static void rename_self(const long *args)
{
	(void)args;
	REQUIRE(prctl(PR_SET_NAME, "\033]2;x\a\u5546\u5e97") == 0);
}

/* The bits of `path` choose between two call sites, so each value is another stack. */
FRAME static void walk(long path, int depth, long blocks)
{
	if (depth == 0) {
		for (long i = 0; i < blocks; i++)
			kept = malloc(8 + path % 64);
	} else if (path >> (depth - 1) & 1) {
		walk(path, depth - 1, blocks);
		kept = NULL;
	} else {
		walk(path, depth - 1, blocks);
	}
}

/* spread STACKS BLOCKS_EACH */
FRAME static void spread(const long *args)
{
	for (long path = 0; path < args[0]; path++)
		walk(path, 17, args[1]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "stock", add_stock }, { "order", take_orders },  { "greet", greet },
		{ "rent", rent_space }, { "rename", rename_self }, { "spread", spread },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
