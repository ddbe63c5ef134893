/* engine/resolver/stack_resolver.h: turns one image's addresses into frames, as of the moment of
 * each record, and teaches BPF the rules that it lacked. Only the resolver calls it. */
#pragma once
#include "engine/image.h"
#include "engine/parts.h"

struct address_space *address_space_new(struct engine *engine, struct image *image);
void address_space_free(struct address_space *space);

/* Takes over a record that was allocated with g_malloc. */
void address_space_take(struct address_space *space, struct hw_header *record);

void address_space_add_code(struct address_space *space, const GArray *code_ranges);
void address_space_rescan(struct address_space *space);
void address_space_poll(struct address_space *space);
