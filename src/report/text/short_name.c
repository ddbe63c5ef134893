#include "report/text/short_name.h"

#include "base/compiler_suffix.h"
#include "report/text/styled.h"
#include "report/text/wrappers.h"

#define MAX_ARGUMENT_LENGTH 20
#define MAX_NESTING 8

struct shortener {
	const char *start;
	const char *next;
	GString *out;
	size_t name_start; /* in `out`: after the last space, which may end a return type */
	bool after_arguments;
	int nesting;
};

static char *shorten(const char *function, int nesting);

static bool is_word(char c)
{
	return g_ascii_isalnum(c) || c == '_';
}

static bool skip(const char **text, const char *prefix)
{
	size_t length = strlen(prefix);
	bool found = !strncmp(*text, prefix, length);

	*text += found ? length : 0;
	return found;
}

/* Past the bracket that closes the '<' or '(' at `open`, or NULL. In parentheses, and in "->",
 * an angle is an operator. */
static const char *past_group(const char *open)
{
	int angles = 0, parentheses = 0;

	for (const char *p = open; *p; p++) {
		parentheses += (*p == '(') - (*p == ')');
		if (!parentheses)
			angles += (*p == '<') - (*p == '>' && p[-1] != '-');
		if (!angles && !parentheses)
			return p + 1;
	}
	return NULL;
}

/* `word` in `text`, but in none of its brackets. */
static const char *find_outside(const char *text, const char *word)
{
	while (text && *text && !g_str_has_prefix(text, word))
		text = *text == '<' || *text == '(' ? past_group(text) : text + 1;
	return text && *text ? text : NULL;
}

static void copy_to(struct shortener *s, const char *end)
{
	g_string_append_len(s->out, s->next, end - s->next);
	s->next = end;
}

static bool take_operator(struct shortener *s)
{
	const char *end = s->next;

	if ((s->next > s->start && is_word(s->next[-1])) || !skip(&end, "operator") ||
	    is_word(*end))
		return false;
	if (*end == ' ')
		end += strcspn(end, "(<");
	else if (!skip(&end, "()"))
		end += strspn(end, "<>=!+-*/%&|^~,[]");
	copy_to(s, end);
	if (g_str_has_prefix(s->next, " <"))
		s->next++;
	return true;
}

static void take_parameters(struct shortener *s, const char *end)
{
	/* Only a template's name has its return type. */
	if (s->after_arguments) {
		g_string_erase(s->out, 0, (gssize)s->name_start);
		s->name_start = 0;
	}
	while (skip(&end, " const") || skip(&end, " volatile") || skip(&end, " &&") ||
	       skip(&end, " &"))
		;
	s->next = end;
}

static void take_arguments(struct shortener *s, const char *end)
{
	if (is_library_name(s->out->str + s->name_start))
		return;
	if (end - s->next <= MAX_ARGUMENT_LENGTH)
		copy_to(s, end);
	else
		g_string_append(s->out, "<..>");
}

static char *shorten_type(const char *type, size_t length, int nesting)
{
	g_autofree char *copy = g_strndup(type, length);
	const char *bare = copy;

	while (skip(&bare, "&") || skip(&bare, "mut ") || skip(&bare, "dyn "))
		;
	return shorten(bare, nesting + 1);
}

/* Rust's <Type as Trait>::method goes by whichever of the two says more about whose code it is. */
static void take_qualified_path(struct shortener *s, const char *inside)
{
	const char *as = find_outside(inside, " as ");
	g_autofree char *type =
		shorten_type(inside, as ? (size_t)(as - inside) : strlen(inside), s->nesting);
	g_autofree char *trait = as ? shorten(as + strlen(" as "), s->nesting + 1) : NULL;
	bool is_path = is_word(*type) && strstr(type, "::");
	bool prefers_trait =
		trait && (!is_path || (is_library_name(type) && !is_library_name(trait)));

	g_string_append(s->out, prefers_trait ? trait : type);
}

/* Rust's module::<impl Trait for Type>::method becomes module::Type::method. */
static void take_impl(struct shortener *s, const char *inside)
{
	const char *for_type = find_outside(inside, " for ");
	const char *type = for_type ? for_type + strlen(" for ") : inside + strlen("impl ");
	g_autofree char *path = shorten_type(type, strcspn(type, "<"), s->nesting);
	const char *last = strrchr(path, ':');

	g_string_append(s->out, last ? last + 1 : path);
}

static void take_angles(struct shortener *s, const char *end)
{
	g_autofree char *inside = g_strndup(s->next + 1, end - s->next - 2);
	bool starts_segment = g_str_has_suffix(s->out->str, "::");
	bool path_goes_on = g_str_has_prefix(end, "::");

	if (s->next == s->start && path_goes_on) {
		take_qualified_path(s, inside);
	} else if (starts_segment && g_str_has_prefix(inside, "impl ")) {
		take_impl(s, inside);
	} else if (s->next == s->start || (starts_segment && !path_goes_on && *end)) {
		copy_to(s, end); /* an interpreter's <module> or <anonymous> */
	} else {
		if (starts_segment)
			g_string_truncate(s->out, s->out->len - 2);
		take_arguments(s, end);
	}
	s->next = end;
}

static bool take_noise(struct shortener *s)
{
	if (skip(&s->next, "(anonymous namespace)::"))
		return true;
	if (g_str_has_suffix(s->out->str, "std::") &&
	    (skip(&s->next, "__cxx11::") || skip(&s->next, "__1::")))
		return true;
	if (!skip(&s->next, "[abi:") && !skip(&s->next, " [clone "))
		return false;
	s->next += strcspn(s->next, "]");
	skip(&s->next, "]");
	return true;
}

/* False if the brackets do not balance. */
static bool take_next(struct shortener *s)
{
	char c = *s->next;

	if (strchr("([ _", c) && take_noise(s))
		return true;
	if (c == 'o' && take_operator(s))
		return true;
	if (c != '<' && c != '(') {
		g_string_append_c(s->out, *s->next++);
		s->after_arguments = false;
		if (c == ' ')
			s->name_start = s->out->len;
		return true;
	}

	const char *end = past_group(s->next);
	if (!end)
		return false;
	if (c == '<')
		take_angles(s, end);
	else if (s->next == s->start || s->next[-1] == '.' || s->next[-1] == ' ')
		copy_to(s, end); /* Go's receivers, and remarks */
	else
		take_parameters(s, end);
	s->after_arguments = c == '<';
	return true;
}

static void drop_suffixes(GString *name)
{
	static const char *const versions[] = { "@@", "@GLIBC" };
	static const size_t hash_digits = 16;

	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		const char *found = strstr(name->str, versions[i]);
		if (found && found > name->str)
			g_string_truncate(name, found - name->str);
	}
	g_string_truncate(name, length_without_compiler_suffixes(name->str, name->len));

	const char *hash = g_strrstr(name->str, "::h");
	if (hash && strlen(hash + 3) == hash_digits &&
	    strspn(hash + 3, "0123456789abcdef") == hash_digits)
		g_string_truncate(name, hash - name->str);
	g_string_replace(name, "{unnamed type}::operator()", "{lambda}", 0);
	g_string_replace(name, "}::operator()", "}", 0);
}

static char *shorten(const char *function, int nesting)
{
	g_autoptr(GString) out = g_string_new(NULL);
	struct shortener s = { function, function, out, .nesting = nesting };

	while (*s.next) {
		if (nesting > MAX_NESTING || !take_next(&s))
			return g_strdup(function);
	}
	drop_suffixes(out);
	return g_strdup(out->len ? out->str : function);
}

/* Cython writes each scope as its length, its name and an underscore. In the wrapper that Python
 * calls, a serial number comes before the function's own name. NULL for any other name. */
static char *shorten_cython(const char *function)
{
	bool is_wrapper = g_str_has_prefix(function, "__pyx_pw_");
	g_autoptr(GPtrArray) scopes = g_ptr_array_new_with_free_func(g_free);

	if (!is_wrapper && !g_str_has_prefix(function, "__pyx_f_"))
		return NULL;

	const char *rest = strchr(function + strlen("__pyx_"), '_') + 1;
	while (g_ascii_isdigit(*rest)) {
		char *name;
		guint64 length = g_ascii_strtoull(rest, &name, 10);
		bool is_scope = length < strlen(name) && name[length] == '_' &&
				(!is_wrapper || g_ascii_isdigit(name[length + 1]));
		if (is_scope)
			g_ptr_array_add(scopes, g_strndup(name, length));
		rest = is_scope ? name + length + 1 : name;
	}
	if (!scopes->len)
		return NULL;

	g_autofree char *own = shorten(rest, 0);
	if (scopes->len == 1)
		return g_strjoin(".", scopes->pdata[0], own, NULL);
	return g_strjoin(".", scopes->pdata[0], scopes->pdata[scopes->len - 1], own, NULL);
}

char *short_name(const char *function)
{
	return shorten_cython(function) ?: shorten(function, 0);
}

char *short_name_fit(const char *name, int width)
{
	const char *tail = name;

	/* The last two parts stay, so that a method keeps its class and a closure its function. */
	while (styled_width(tail) + (tail > name ? 2 : 0) > width) {
		const char *colons = find_outside(tail, "::");
		if (!colons || !find_outside(colons + 2, "::"))
			break;
		tail = colons + 2;
	}

	g_autofree char *marked = g_strconcat(tail > name ? ".." : "", tail, NULL);
	return styled_clip(marked, width);
}

char *short_name_gist(const char *name, int width)
{
	if (styled_width(name) <= width)
		return g_strdup(name);

	const char *method = NULL;
	for (const char *colons = name; (colons = find_outside(colons, "::")); colons += 2)
		method = colons;
	if (!method || method == find_outside(name, "::"))
		return NULL;

	g_autofree char *class = g_strndup(name, method - name);
	const char *tail = class;
	for (const char *colons; styled_width(tail) > width; tail = colons + 2) {
		if (!(colons = find_outside(tail, "::")))
			return NULL;
	}
	return g_strdup(tail);
}
