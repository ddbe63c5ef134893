/* base/bulk.h: memory for the large arrays that events reach into at random. */
#pragma once
#include <stddef.h>

/* Uninitialised. Aborts when there is no memory, as GLib does. */
void *bulk_alloc(size_t bytes);
void bulk_free(void *memory, size_t bytes);
