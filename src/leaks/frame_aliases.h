/* leaks/frame_aliases.h: the names by which LeakSanitizer may know a frame, besides the one that a
 * report shows. Addresses are the file's own. */
#pragma once
#include <glib.h>
#include <stdint.h>

#include "symbols/module_file.h"

struct frame_aliases;

/* Never fails: a file that cannot be read names nothing. */
struct frame_aliases *frame_aliases_open(const struct module_file *file);
void frame_aliases_close(struct frame_aliases *aliases);

/* Both append demangled names to `out`, which owns them. */

/* Every symbol of the function that covers the address. */
void frame_aliases_add(const struct frame_aliases *aliases, uint64_t address, GPtrArray *out);

/* The function that the call which ends at the address leads to, and any allocator that it jumps
 * on to. A call through a variable has none. */
void frame_aliases_add_callees(struct frame_aliases *aliases, uint64_t address, GPtrArray *out);
