/* allocators/place_redirects.h: chooses where --inject patches a module's functions. Each machine
 * has its own search, and its own allocators/redirect.h for the result. */
#pragma once
#include "allocators/flow_graph.h"
#include "allocators/redirect.h"

/* Whether it is an allocator that we know, and one that no thread can use without TLS. */
bool redirect_needs_tls(const struct redirect_source *source, const struct detection *detection);

/* Appends a struct redirect for each site, to those of the module's other functions. `name` must
 * outlive them. Returns NULL, or why it cannot be done, as a clause. */
const char *redirect_entry(const struct redirect_source *source,
			   const struct allocator_entry *entry, const char *name, bool nests,
			   GArray *redirects);

/* Its `frame_bytes` is 0 if the file has none. */
struct springboard springboard_find(const struct elf_file *elf);
