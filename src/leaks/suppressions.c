#include "leaks/suppressions.h"

#include <errno.h>

#include "base/file.h"
#include "leaks/constant.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define KIND "leak"
#define OWN_FUNCTION "__lsan_default_suppressions"
#define MOST_OWN_BYTES (64 << 10)
#define MOST_OWN_PATTERNS 4096 /* of all modules, since each is tried on every frame */

/* Windows tools save UTF-16, with a mark that gives its byte order. */
static char *decode(const char *text, size_t length)
{
	g_autofree char *converted = NULL;

	if (length >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
		converted = g_convert(text, (gssize)length, "UTF-8", "UTF-16", NULL, &length, NULL);
		text = converted;
	}
	return text && !memchr(text, 0, length) ? g_strndup(text, length) : NULL;
}

static int parse_line(char *line, unsigned number, struct error *err, GPtrArray *patterns)
{
	/* Files that were joined have a mark at the start of each. */
	if (g_str_has_prefix(line, UTF8_MARK))
		line += strlen(UTF8_MARK);
	if (!*g_strstrip(line) || *line == '#')
		return 0;

	/* No name has a # after a blank; a lambda's has one after a bracket. */
	for (char *at = line + 1; (at = strchr(at, '#')); at++) {
		if (g_ascii_isspace(at[-1])) {
			*at = '\0';
			break;
		}
	}
	if (*line == '{')
		return error_set(err, -EINVAL,
				 "line %u begins one of Valgrind's suppressions; write "
				 "leak:FUNCTION instead",
				 number);

	g_auto(GStrv) parts = g_strsplit(line, ":", 2);
	if (!parts[1] || g_ascii_strcasecmp(g_strstrip(parts[0]), KIND) != 0)
		return error_set(err, -EINVAL,
				 "line %u is '%.60s'; write leak:PATTERN, or # before a comment",
				 number, line);
	if (!*g_strstrip(parts[1]))
		return error_set(err, -EINVAL,
				 "line %u has no pattern; name a function, source file or library",
				 number);
	g_ptr_array_add(patterns, g_strdup(parts[1]));
	return 0;
}

int suppressions_parse(const char *text, size_t length, struct error *err, GPtrArray *patterns)
{
	g_autofree char *decoded = decode(length ? text : "", length);
	if (!decoded)
		return error_set(err, -EINVAL, "it is not text; save it as UTF-8");

	guint before = patterns->len;
	unsigned number = 1;
	for (char *line = decoded; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
		*end = '\0';
		int rc = parse_line(line, number, err, patterns);
		if (rc < 0) {
			g_ptr_array_set_size(patterns, (int)before);
			return rc;
		}
		line = next;
	}
	return 0;
}

int suppressions_load(const char *path, struct error *err, GPtrArray *patterns)
{
	g_autofree char *text = NULL;
	size_t length = 0;
	int rc = file_read(path, SUPPRESSIONS_MAX_BYTES, &text, &length);
	if (rc == -EFBIG)
		return error_set(err, rc, "%s is over 1 MiB; check that it is the right file",
				 path);
	if (rc < 0)
		return error_set(err, rc, "cannot read %s: %s; check the path", path,
				 g_strerror(-rc));

	struct error cause;
	rc = suppressions_parse(text, length, &cause, patterns);
	return rc < 0 ? error_set(err, rc, "%s: %s", path, cause.text) : 0;
}

static bool find_own_function(const struct elf_file *elf, struct elf_function *function)
{
	for (size_t cursor = 0; elf_file_next_function(elf, &cursor, function);) {
		if (strcmp(function->name, OWN_FUNCTION) == 0)
			return true;
	}
	return false;
}

int suppressions_of_module(const struct module_file *file, struct error *err, GPtrArray *patterns)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	struct elf_function function;
	uint64_t address;
	if (!elf || !find_own_function(elf, &function))
		return 0;

	struct bytes bytes = constant_result(elf, function.address, &address)
				     ? elf_file_bytes_at(elf, address)
				     : (struct bytes){ 0 };
	if (!bytes.data)
		return error_set(err, -EINVAL,
				 OWN_FUNCTION " does not just return a fixed string; put them in a "
					      "file for --suppressions");

	/* The file may change, so it is read only once. */
	g_autofree char *text =
		g_strndup((const char *)bytes.data, MIN(bytes.size, MOST_OWN_BYTES));
	guint before = patterns->len;
	int rc = suppressions_parse(text, strlen(text), err, patterns);
	if (strlen(text) < MOST_OWN_BYTES && patterns->len <= MOST_OWN_PATTERNS)
		return rc;
	g_ptr_array_set_size(patterns, (int)before);
	return error_set(err, -EFBIG, "there are too many; put them in a file for --suppressions");
}

bool suppression_matches(const char *pattern, const char *name)
{
	if (!name || !*name)
		return false;
	bool floats = *pattern != '^';
	pattern += !floats;

	for (;; floats = true) {
		size_t length = strcspn(pattern, "*");
		size_t left = strlen(name);
		if (length && !pattern[length] && pattern[length - 1] == '$') {
			length--;
			return (floats ? left >= length : left == length) &&
			       memcmp(name + left - length, pattern, length) == 0;
		}
		const char *found =
			memmem(name, floats ? left : MIN(left, length), pattern, length);
		if (!found || !pattern[length])
			return found;
		name = found + length;
		pattern += length + 1;
	}
}

static bool covers(const char *pattern, const struct location *location)
{
	for (uint32_t s = 0; s < location->symbol_count; s++) {
		if (suppression_matches(pattern, location->symbols[s].function) ||
		    suppression_matches(pattern, location->symbols[s].file))
			return true;
	}
	return suppression_matches(pattern, location->module->path);
}

bool suppressions_cover(const GPtrArray *patterns, const struct location *location)
{
	FOR_EACH_POINTER(const char, pattern, patterns) {
		if (covers(pattern, location))
			return true;
	}
	return false;
}

bool suppressions_cover_any(const GPtrArray *patterns, const GPtrArray *names)
{
	FOR_EACH_POINTER(const char, pattern, patterns) {
		FOR_EACH_POINTER(const char, name, names) {
			if (suppression_matches(pattern, name))
				return true;
		}
	}
	return false;
}

/* Some versions of glibc lose the thread-local storage of libraries. */
bool suppressions_built_in_cover(const struct location *location)
{
	return covers("*tls_get_addr*", location);
}

/* Whatever glibc's loader allocates. Before 2.34 its file is named for the version. */
bool suppressions_cover_caller(const struct location *location)
{
	g_autofree char *file = g_path_get_basename(location->module->path);
	return suppression_matches("^ld-linux*.so", file) ||
	       suppression_matches("^ld-2.*.so$", file);
}
