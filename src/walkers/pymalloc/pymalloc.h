/* walkers/pymalloc/pymalloc.h: CPython's allocator for requests of up to 512 bytes. It maps arenas,
 * cuts them into pools, and gives each pool to one size of block. */
#pragma once
#include "walkers/walker.h"

walker pymalloc_walk;
