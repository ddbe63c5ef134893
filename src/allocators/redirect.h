/* allocators/redirect.h: where --inject can put a jump at the start of an allocator's function,
 * and how it can see the result of one that throws. */
#pragma once
#include "allocators/graph.h"
#include "allocators/plan.h"

/* Fills in all but `function` and `nests`. Returns NULL, or why it cannot be done, as a clause. */
const char *redirect_entry(const struct graph *graph, const struct code *code,
			   const struct elf_file *elf, const struct entry *entry,
			   struct redirect *out);

/* Its `frame_bytes` is 0 if the file has none. */
struct springboard springboard_find(const struct elf_file *elf);
