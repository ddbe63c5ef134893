/* With no call to free, a static program gets musl's simplest allocator. */
#include <stdlib.h>

int main(int argc, char **argv __attribute__((unused)))
{
	int *lost = malloc(sizeof(*lost));
	*lost = argc;
	return *lost == 0;
}
