#include "report/html.h"

#include "report/gzip.h"
#include "report/page_data.h"

#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_body, "src/report/page/body.html");
EMBED(page_style, "src/report/page/style.css");
EMBED(page_script, PAGE_SCRIPT);

#define SHA256_BYTES 32

static char *policy_hash(const char *text)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	guint8 digest[SHA256_BYTES];
	gsize length = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)text, -1);
	g_checksum_get_digest(checksum, digest, &length);
	return g_base64_encode(digest, length);
}

/* In base64 no name can end its element, whatever it holds. */
static char *encode_data(const struct snapshot *snapshot, const struct report_options *options)
{
	g_autoptr(GString) json = page_data(snapshot, options);
	g_autoptr(GByteArray) packed = gzip_bytes(json->str, json->len);

	return g_base64_encode(packed->data, packed->len);
}

int html_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err G_GNUC_UNUSED)
{
	g_autofree char *style_hash = policy_hash(page_style);
	g_autofree char *script_hash = policy_hash(page_script);
	g_autofree char *data = encode_data(snapshot, options);

	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; base-uri 'none'; "
		"form-action 'none'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<link rel=\"icon\" href=\"data:,\">\n"
		"<title>heapwatch</title>\n<style>%s</style>\n</head>\n<body>\n%s"
		"<script id=\"data\" type=\"application/gzip\">%s</script>\n"
		"<script>%s</script>\n</body>\n</html>\n",
		style_hash, script_hash, page_style, page_body, data, page_script);
	return 0;
}
