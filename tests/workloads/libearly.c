/* Allocates as early as a library can. */
#include "workload.h"

FRAME __attribute__((constructor)) static void library_constructor(void)
{
	REQUIRE(malloc(1111));
}
