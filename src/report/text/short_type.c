#include "report/text/short_type.h"

#include "base/text.h"
#include "report/text/short_name.h"
#include "report/text/styled.h"

#define MAX_NAME_BYTES 4096
#define MAX_ARGUMENT_DEPTH 4

static char *as_written(const char *name)
{
	static const char *const noise[] = { "(anonymous namespace)::", "[abi:cxx11]" };
	GString *out = g_string_new(name);

	for (size_t i = 0; i < G_N_ELEMENTS(noise); i++)
		g_string_replace(out, noise[i], "", 0);
	return g_string_free(out, FALSE);
}

/* Arguments lose their namespaces, and those nested more than `kept_depth` deep become "..". */
static char *with_short_arguments(const char *name, int kept_depth)
{
	GString *out = g_string_new(NULL);
	size_t word_start = 0;

	for (int depth = 0; *name; name++) {
		depth -= *name == '>' && depth;
		if (depth > kept_depth) {
			depth += *name == '<';
		} else if (depth && word_start < out->len && g_str_has_prefix(name, "::")) {
			g_string_truncate(out, word_start);
			name++;
		} else {
			g_string_append_c(out, *name);
			if (*name == '<' && depth++ == kept_depth)
				g_string_append(out, "..");
			if (!g_ascii_isalnum(*name) && *name != '_')
				word_start = out->len;
		}
	}
	return g_string_free(out, FALSE);
}

char *short_type(const char *untrusted, int width)
{
	g_autofree char *start = g_strndup(untrusted ?: "", MAX_NAME_BYTES);
	g_autofree char *printable = text_printable(start);
	g_autofree char *written = as_written(printable);
	g_autofree char *name = g_strdup(*written ? written : "?");

	for (int depth = MAX_ARGUMENT_DEPTH; depth >= 0 && styled_width(name) > width; depth--) {
		g_autofree char *longer = name;
		name = with_short_arguments(longer, depth);
	}
	return short_name_fit(name, width);
}
