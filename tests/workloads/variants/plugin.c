/* Built twice, with another NAME and FRAME_BYTES. The call is at the same offset in both, so a
 * name or an unwind rule kept from the first is wrong for the second. */
#include <stdlib.h>

void *NAME(size_t size);

void *NAME(size_t size)
{
	volatile char frame[FRAME_BYTES];
	frame[0] = 0;
	char *block = malloc(size);
	return block + frame[0];
}
