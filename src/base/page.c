#include "base/page.h"

#include <unistd.h>

unsigned page_shift;

__attribute__((constructor)) static void read_page_size(void)
{
	page_shift = __builtin_ctz(getpagesize());
}
