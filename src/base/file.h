/* base/file.h: small files that a person names, which may be pipes or have no end. */
#pragma once
#include <stddef.h>

/* Returns -EFBIG past `max_bytes`, or another negative errno. Release `*text` with g_free. */
int file_read(const char *path, size_t max_bytes, char **text, size_t *length);
