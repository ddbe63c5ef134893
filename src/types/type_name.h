/* types/type_name.h: the names of C++ types as people write them. Release each with g_free. */
#pragma once
#include <stddef.h>

#define MOST_TYPE_NAME_BYTES 240

/* Without inline and anonymous namespaces or the library's default arguments. It is printable, and
 * cut to MOST_TYPE_NAME_BYTES. */
char *type_name_tidy(const char *name);

/* The first argument of `name` if that is an instance of this template, or NULL. */
char *type_name_argument(const char *name, const char *template_name);
