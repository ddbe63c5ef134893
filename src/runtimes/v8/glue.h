/* runtimes/v8/glue.h: the code through which V8 gets from one function to the next. Each of its
 * tiers takes another way, so these frames would split a stack. */
#pragma once
#include "symbols/module_file.h"

/* Of the file that holds V8. Release it with g_array_unref. */
GArray *v8_glue_find(const struct module_file *file);
bool v8_glue_has(const GArray *glue, uint64_t file_offset);
