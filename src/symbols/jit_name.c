#include "symbols/jit_name.h"

#define TIER_MARKS "~^+*'"
#define FILE_URL "file://"

/* Node 20 writes "JS:" where earlier versions wrote the next three. */
static const char *const javascript_tags[] = {
	"JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:",
};

static const char *after_tag(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(javascript_tags); i++) {
		size_t length = strlen(javascript_tags[i]);
		/* "Script::run" is C++. */
		if (strncmp(name, javascript_tags[i], length) == 0 && name[length] != ':')
			return name + length;
	}
	return NULL;
}

bool jit_name_is_javascript(const char *name)
{
	return after_tag(name);
}

/* Takes ":NUMBER" off the end. 0 if there is none. */
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	uint64_t number;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, INT32_MAX, &number, NULL))
		return 0;
	*colon = '\0';
	return number;
}

/* Both a name ("get size") and a path may have spaces. */
static char *space_before_file(char *text)
{
	return strstr(text, " /") ?: strstr(text, " " FILE_URL) ?: strrchr(text, ' ');
}

/* "NAME FILE:LINE:COLUMN", where the place is that of the function's start. */
static struct symbol split_javascript(char *text)
{
	struct symbol symbol = { .function = text };
	uint32_t last = cut_number(text);
	char *space = last ? space_before_file(text) : NULL;

	if (space) {
		symbol.line = cut_number(space) ?: last;
		*space = '\0';
		symbol.file =
			space + 1 + (g_str_has_prefix(space + 1, FILE_URL) ? strlen(FILE_URL) : 0);
	} else if (g_str_has_suffix(text, "-liftoff") || g_str_has_suffix(text, "-turbofan")) {
		*strrchr(text, '-') = '\0'; /* WebAssembly's tiers */
	}
	if (symbol.file && !*symbol.file)
		symbol = (struct symbol){ .function = text };
	if (!*text)
		symbol.function = "(anonymous)";
	return symbol;
}

uint32_t jit_name_add(struct symbol_list *list, const char *name)
{
	const char *rest = after_tag(name);
	g_autofree char *text = rest ? g_strdup(rest + strspn(rest, TIER_MARKS)) : NULL;
	struct symbol symbol = text ? split_javascript(text) : (struct symbol){ .function = name };

	return symbol_list_add(list, &symbol);
}
