/* Leaks in its constructor and in its library's, and is gone before main. */
#include "workload.h"

FRAME __attribute__((constructor)) static void program_constructor(void)
{
	REQUIRE(malloc(2222));
	_exit(0);
}

int main(void)
{
	return 1;
}
