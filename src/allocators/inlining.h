/* allocators/inlining.h: whether link-time optimisation has copied an allocator's free into the
 * program, where no probe sees it. */
#pragma once
#include "allocators/code.h"
#include "allocators/detect.h"

/* The name of a function that holds such a copy, or NULL. Release it with g_free. `debug` may be
 * NULL. */
char *inlining_find_free(const struct elf_file *elf, const struct elf_file *debug,
			 const struct module_code *code, const struct allocator *allocator);
