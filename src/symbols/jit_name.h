/* symbols/jit_name.h: the function, file and line in a name of a perf map. */
#pragma once
#include "symbols/symbol_list.h"

/* Whether V8 wrote it for a function of the program's or of Node's. */
bool jit_name_is_javascript(const char *name);

/* As symbol_list_add. A function has one number, whichever of V8's tiers compiled it. */
uint32_t jit_name_add(struct symbol_list *list, const char *name);
