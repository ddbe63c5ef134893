/* report/text/look_names.h: a look's types and holders in words. Each is printable, at most `width`
 * columns wide, and the caller's to free. */
#pragma once
#include "report/holder_tree.h"
#include "report/text/short_type.h"

char *name_of_type(const struct look *look, uint32_t type, int width);

/* "-" for NO_HOLDER. Only a judged look says that nothing holds a block. */
char *name_of_holder(const struct look *look, uint32_t holder, int width);

char *name_of_holder_node(const struct look *look, const struct holder_node *node, int width);

/* The types from under the holder down to a branch: "std::vector -> Event -> text". The
 * branch's own always shows. */
char *path_to_branch(const struct look *look, uint32_t branch, int width);

/* "class or struct", "part of a container" */
const char *type_kind_phrase(enum type_kind kind);
