/* symbols/go_rule.h: unwind rules for Go code, and for its runtime's changes of stack.
 * The .debug_frame that Go writes knows neither of those nor where the frame pointer is saved. */
#pragma once
#include "heapwatch/go.h"
#include "heapwatch/rule.h"
#include "symbols/go_table.h"

/* The function must cover the address. */
struct hw_rule go_rule_at(const struct go_table *table, const struct go_function *function,
			  uint64_t address);

/* For a mapping of the file from `file_offset` on. False unless it has Go's runtime, in a form
 * that is understood. */
bool go_find_threads(const struct module_file *file, struct span mapping, uint64_t file_offset,
		     struct hw_go *out);
