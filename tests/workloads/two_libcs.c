/* Allocates through its own C library, and through a second copy in another namespace. */
#include <dlfcn.h>

#include "workload.h"

static void *(*second_malloc)(size_t size);

static void load(const long *args)
{
	(void)args;
	void *library = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
	REQUIRE(library && (second_malloc = dlsym(library, "malloc")) && second_malloc != malloc);
}

/* use_first COUNT SIZE */
FRAME static void use_first(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(malloc(args[1]), args[1]);
}

/* use_second COUNT SIZE */
FRAME static void use_second(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(second_malloc(args[1]), args[1]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "load", load },
						   { "use_first", use_first },
						   { "use_second", use_second } };
	return serve(commands, LENGTH(commands), argc, argv);
}
