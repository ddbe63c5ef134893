/* types/structs.h: names the blocks that typed pointers lead to, from the variables of modules that
 * have DWARF. */
#pragma once
#include "types/refinement.h"

/* After containers_type, whose names it keeps. */
void structs_type(const struct refinement *refinement);
