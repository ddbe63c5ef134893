/* base/gzip.h: compression as a stream, so that what is compressed is never whole in memory. */
#pragma once
#include <stdio.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* as zlib is told the format */

typedef void gzip_output_fn(const void *packed, size_t length, void *context);

/* What is written to it goes to `output`, compressed. The last of it goes at fclose. */
FILE *gzip_open(gzip_output_fn *output, void *context);
