/* types/containers.h: finds the blocks of libstdc++'s containers, by the shapes of their owners. */
#pragma once
#include "types/refinement.h"

/* It reads nothing unless the process uses that library. */
void containers_type(const struct refinement *refinement);
