#include "report/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define LEVEL 3 /* higher ones take much longer over columns of numbers, and gain little */

GByteArray *gzip_bytes(const void *bytes, size_t length)
{
	z_stream stream = { .next_in = bytes, .avail_in = length };
	if (deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");

	GByteArray *packed =
		g_byte_array_set_size(g_byte_array_new(), deflateBound(&stream, length));
	stream.next_out = packed->data;
	stream.avail_out = packed->len;
	deflate(&stream, Z_FINISH);
	g_byte_array_set_size(packed, stream.total_out);
	deflateEnd(&stream);
	return packed;
}
