#include "base/gzip.h"

#include <glib.h>
#include <stdint.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/collections.h"

#define LEVEL 3 /* higher ones take much longer over columns of numbers, and gain little */

struct gzip {
	z_stream stream;
	gzip_output_fn *output;
	void *context;
};

static void pack(struct gzip *gzip, int flush)
{
	do {
		uint8_t packed[16384];
		gzip->stream.next_out = packed;
		gzip->stream.avail_out = sizeof(packed);
		deflate(&gzip->stream, flush);
		gzip->output(packed, sizeof(packed) - gzip->stream.avail_out, gzip->context);
	} while (gzip->stream.avail_out == 0);
}

static ssize_t take(void *cookie, const char *bytes, size_t length)
{
	struct gzip *gzip = cookie;

	gzip->stream.next_in = (const uint8_t *)bytes;
	gzip->stream.avail_in = length;
	pack(gzip, Z_NO_FLUSH);
	return (ssize_t)length;
}

static int finish(void *cookie)
{
	g_autofree struct gzip *gzip = cookie;

	pack(gzip, Z_FINISH);
	deflateEnd(&gzip->stream);
	return 0;
}

FILE *gzip_open(gzip_output_fn *output, void *context)
{
	struct gzip *gzip = NEW(struct gzip, .output = output, .context = context);

	FILE *file =
		fopencookie(gzip, "w", (cookie_io_functions_t){ .write = take, .close = finish });
	if (!file || deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
				  Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");
	return file;
}
