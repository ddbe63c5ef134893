/* report/gzip.h: compression, for the formats that call for it. */
#pragma once
#include <glib.h>

GByteArray *gzip_bytes(const void *bytes, size_t length);
