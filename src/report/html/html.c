#include "report/html/html.h"

#include "base/gzip.h"
#include "report/html/page_data.h"

#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_body, "src/report/html/page/body.html");
EMBED(page_style, "src/report/html/page/style.css");
EMBED(page_script, PAGE_SCRIPT);

#define SHA256_BYTES 32

/* It comes before all that is long, so that a file which is cut anywhere has it. */
#define UNTIL_THE_SCRIPT_RUNS                                                                      \
	"<p id=\"loading\" role=\"status\">This file is damaged or still loading, or JavaScript "  \
	"is off.</p>\n"

static char *policy_hash(const char *text)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	guint8 digest[SHA256_BYTES];
	gsize length = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)text, -1);
	g_checksum_get_digest(checksum, digest, &length);
	return g_base64_encode(digest, length);
}

struct base64 {
	FILE *out;
	int state;
	int saved;
};

static void write_base64(const void *bytes, size_t length, void *context)
{
	struct base64 *base64 = context;
	g_autofree char *text = g_malloc(length / 3 * 4 + 8);
	gsize made =
		g_base64_encode_step(bytes, length, FALSE, text, &base64->state, &base64->saved);

	fwrite(text, 1, made, base64->out);
}

/* In base64 no name can end its element, whatever it holds. */
static void write_data(FILE *out, const struct snapshot *snapshot,
		       const struct report_options *options)
{
	struct base64 base64 = { .out = out };
	FILE *gzip = gzip_open(write_base64, &base64);
	char rest[8];

	page_data_write(gzip, snapshot, options);
	fclose(gzip);
	fwrite(rest, 1, g_base64_encode_close(FALSE, rest, &base64.state, &base64.saved), out);
}

int html_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err G_GNUC_UNUSED)
{
	g_autofree char *style_hash = policy_hash(page_style);
	g_autofree char *script_hash = policy_hash(page_script);

	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; base-uri 'none'; "
		"form-action 'none'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<link rel=\"icon\" href=\"data:,\">\n"
		"<title>heapwatch</title>\n</head>\n<body>\n" UNTIL_THE_SCRIPT_RUNS
		"<style>%s</style>\n%s<script>%s</script>\n"
		"<script id=\"data\" type=\"application/gzip\">",
		style_hash, script_hash, page_style, page_body, page_script);
	write_data(out, snapshot, options);
	fputs("</script>\n</body>\n</html>\n", out);
	return 0;
}
