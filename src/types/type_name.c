#include "types/type_name.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "base/text.h"

#define MOST_NESTING 32
#define MOST_READ_BYTES 4096

static const char *const noise[] = {
	"(anonymous namespace)::", "__cxx11::", "__1::", "_V2::", "[abi:cxx11]",
};

/* The comma or bracket that ends an argument, or the end of the text. */
static const char *argument_end(const char *text)
{
	for (int depth = 0; *text; text++) {
		if (depth == 0 && (*text == ',' || *text == '>'))
			break;
		depth += (strchr("<({", *text) != NULL) - (strchr(">)}", *text) != NULL);
	}
	return text;
}

static bool is_default(const char *argument, const char *first)
{
	static const char *const always[] = { "std::allocator<", "std::char_traits<",
					      "(__gnu_cxx::_Lock_policy)" };
	static const char *const of_first[] = { "less", "hash", "equal_to", "default_delete" };

	for (size_t i = 0; i < G_N_ELEMENTS(always); i++) {
		if (g_str_has_prefix(argument, always[i]))
			return true;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(of_first); i++) {
		g_autofree char *usual = g_strdup_printf("std::%s<%s>", of_first[i], first);
		if (strcmp(argument, usual) == 0)
			return true;
	}
	return false;
}

/* Where the qualified name begins with which the text ends. */
static size_t last_name_start(const GString *text)
{
	size_t start = text->len;

	while (start &&
	       (g_ascii_isalnum(text->str[start - 1]) || strchr("_:", text->str[start - 1])))
		start--;
	return start;
}

static void append_arguments(GString *out, GPtrArray *arguments)
{
	size_t start = last_name_start(out);
	const char *name = out->str + start, *first = arguments->pdata[0];
	bool is_wide = strcmp(first, "wchar_t") == 0;
	bool has_defaults = g_str_has_prefix(name, "std::") && strcmp(name, "std::pair") != 0 &&
			    strcmp(name, "std::tuple") != 0;

	while (has_defaults && arguments->len > 1 &&
	       is_default(arguments->pdata[arguments->len - 1], first))
		g_ptr_array_remove_index(arguments, arguments->len - 1);
	if (g_str_has_prefix(name, "std::basic_") && arguments->len == 1 &&
	    (is_wide || strcmp(first, "char") == 0)) {
		g_string_erase(out, (gssize)(start + strlen("std::")), strlen("basic_"));
		g_string_insert(out, (gssize)(start + strlen("std::")), is_wide ? "w" : "");
		return;
	}
	for (guint i = 0; i < arguments->len; i++)
		g_string_append_printf(out, "%s%s", i ? ", " : "<", (char *)arguments->pdata[i]);
	g_string_append_c(out, '>');
}

static size_t noise_bytes(const char *text)
{
	for (size_t i = 0; i < G_N_ELEMENTS(noise); i++) {
		if (*text == *noise[i] && g_str_has_prefix(text, noise[i]))
			return strlen(noise[i]);
	}
	return 0;
}

static char *tidy(const char *text, size_t length, int nesting)
{
	g_autofree char *copy = g_strstrip(g_strndup(text, length));
	GString *out = g_string_new(NULL);

	for (const char *next = copy; *next;) {
		bool within_word = next > copy && *next == '_' && next[-1] != ':';
		if (!within_word && noise_bytes(next)) {
			next += noise_bytes(next);
		} else if (*next != '<' || nesting == MOST_NESTING) {
			g_string_append_c(out, *next++);
		} else {
			g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(g_free);
			do {
				const char *start = next + 1;
				next = argument_end(start);
				g_ptr_array_add(arguments, tidy(start, next - start, nesting + 1));
			} while (*next == ',');
			next += *next == '>';
			append_arguments(out, arguments);
		}
	}
	return g_string_free(out, FALSE);
}

char *type_name_tidy(const char *name)
{
	g_autofree char *whole = tidy(name, strnlen(name, MOST_READ_BYTES), 0);
	char *printable = text_printable(whole);

	if (strlen(printable) > MOST_TYPE_NAME_BYTES) {
		char *cut = printable + MOST_TYPE_NAME_BYTES - strlen("..");
		memcpy(g_utf8_find_prev_char(printable, cut + 1), "..", sizeof(".."));
	}
	return printable;
}

char *type_name_argument(const char *name, const char *template_name)
{
	size_t length = strlen(template_name);
	if (strncmp(name, template_name, length) != 0 || name[length] != '<')
		return NULL;

	const char *start = name + length + 1;
	return g_strndup(start, argument_end(start) - start);
}
