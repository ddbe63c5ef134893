/* allocators/measure.h: how far an allocator's function extends, in code and on the stack. That
 * tells a call that it makes from one that another fiber or a signal handler makes meanwhile. */
#pragma once
#include "allocators/placement.h"

/* Sets the `form` and `length` of an entry's site. */
void measure_entry(struct flow_graph *graph, const struct module_code *code,
		   struct placed_probe *probe);
