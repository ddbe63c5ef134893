#include "proc/fields.h"

#include <fcntl.h>
#include <glib.h>

#include "base/cleanup.h"

static char *read_to_end(int fd, size_t *length)
{
	g_autoptr(GString) text = g_string_new(NULL);
	char chunk[4096];
	ssize_t got;
	while ((got = read(fd, chunk, sizeof(chunk))) > 0)
		g_string_append_len(text, chunk, got);
	if (got < 0)
		return NULL;
	if (length)
		*length = text->len;
	return g_string_free(MOVE(text), FALSE);
}

char *fields_read(int directory_fd, const char *name, size_t *length)
{
	AUTO(close) int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? NULL : read_to_end(fd, length);
}

/* Once the program has gone, a read gives nothing, as it does at the end of the file. */
char *fields_read_maps(int directory_fd, const char *name)
{
	AUTO(close) int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
	g_autofree char *text = fd < 0 ? NULL : read_to_end(fd, NULL);
	char first;

	return text && pread(fd, &first, 1, 0) == 1 ? MOVE(text) : NULL;
}

char **fields_read_strings(int directory_fd, const char *name)
{
	size_t length = 0;
	g_autofree char *text = fields_read(directory_fd, name, &length);
	/* Servers that set their title pad it with NULs. */
	while (length && !text[length - 1])
		length--;
	if (!length)
		return NULL;

	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	for (const char *word = text; word < text + length; word += strlen(word) + 1)
		g_strv_builder_add(words, word);
	return g_strv_builder_end(words);
}

const char *fields_find(const char *text, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, name, length) == 0 &&
		    (line[length] == ' ' || line[length] == '\t'))
			return line + length + strspn(line + length, " \t");
	}
	return NULL;
}

uint64_t fields_number(const char *text, const char *name)
{
	return g_ascii_strtoull(fields_find(text, name) ?: "", NULL, 10);
}

uint64_t fields_bytes(const char *text, const char *name)
{
	return fields_number(text, name) << 10;
}

uint64_t fields_mask(const char *text, const char *name)
{
	return g_ascii_strtoull(fields_find(text, name) ?: "", NULL, 16);
}

uint64_t fields_of_stat(const char *stat, enum stat_field number)
{
	const char *field = strrchr(stat, ')');
	for (unsigned i = 2; field && i < number; i++)
		field = strchr(field + 1, ' ');
	return field ? g_ascii_strtoull(field, NULL, 10) : 0;
}
