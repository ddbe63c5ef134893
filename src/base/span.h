/* base/span.h: a range of addresses, from `start` up to but not including `end`. */
#pragma once
#include <stdint.h>

struct span {
	uint64_t start;
	uint64_t end;
};
