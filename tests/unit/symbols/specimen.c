#include "symbols/specimen.h"

char *fixture_path(const char *name)
{
	return name[0] == '/' ? g_strdup(name) : g_build_filename(SYMBOL_FIXTURES, name, NULL);
}

char *fixture_read(const char *name, size_t *size)
{
	g_autofree char *path = fixture_path(name);
	char *contents = NULL;
	cr_assert(g_file_get_contents(path, &contents, size, NULL), "%s", path);
	return contents;
}

char *command_output(const char *command)
{
	char *output = NULL;
	int status = -1;
	cr_assert(g_spawn_command_line_sync(command, &output, NULL, &status, NULL), "%s", command);
	cr_assert_eq(status, 0, "%s", command);
	return output;
}

void fixture_install(const char *name, const struct scratch_root *root, const char *inside)
{
	size_t size;
	g_autofree char *contents = fixture_read(name, &size);
	scratch_write(root, inside, contents, size);
}

uint64_t fixture_site(const char *name, unsigned index)
{
	g_autofree char *path = fixture_path(name);
	g_autofree char *output = command_output(path);
	g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
	g_assert(index < g_strv_length(lines));
	return g_ascii_strtoull(lines[index], NULL, 10);
}

struct specimen *specimen_new(const char *name)
{
	struct specimen *specimen = g_new0(struct specimen, 1);
	specimen->root = scratch_root_new();
	fixture_install(name, specimen->root, "/bin/program");
	specimen->file = (struct module_file){
		.fd = openat(specimen->root->fd, "bin/program", O_RDWR | O_CLOEXEC),
		.root_fd = specimen->root->fd,
		.path = "/bin/program",
		.search = &specimen->search,
	};
	specimen->elf = elf_file_open(&specimen->file);
	cr_assert_not_null(specimen->elf, "%s", name);
	return specimen;
}

void specimen_free(struct specimen *specimen)
{
	elf_file_close(specimen->elf);
	close(specimen->file.fd);
	scratch_root_free(specimen->root);
	g_free(specimen);
}

struct elf_function specimen_function(const struct specimen *specimen, const char *symbol)
{
	struct elf_function function = { 0 };
	bool found = false;

	for (size_t cursor = 0;
	     !found && elf_file_next_function(specimen->elf, &cursor, &function);)
		found = strcmp(function.name, symbol) == 0;
	cr_assert(found, "no function %s", symbol);
	return function;
}

uint64_t specimen_offset(const struct specimen *specimen, uint64_t address)
{
	uint64_t offset = 0;
	cr_assert(elf_file_offset_of(specimen->elf, address, &offset));
	return offset;
}

static void append_label(GString *text, const struct symbol *symbol)
{
	g_autofree char *source = NULL;
	cr_assert(g_file_get_contents(symbol->file, &source, NULL, NULL), "%s", symbol->file);
	g_auto(GStrv) lines = g_strsplit(source, "\n", -1);
	g_assert(symbol->line >= 1 && symbol->line <= g_strv_length(lines));

	const char *label = strchr(lines[symbol->line - 1], '@');
	if (label)
		g_string_append_printf(text, ":%.*s", (int)strcspn(label, " "), label);
	else
		g_string_append_printf(text, ":%u", symbol->line);
}

const char *specimen_describe(const struct specimen *specimen, uint64_t file_offset)
{
	AUTO(names_close) struct names *names = names_open(&specimen->file);
	struct location location = names_lookup(names, file_offset);
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < location.symbol_count; i++) {
		const struct symbol *symbol = &location.symbols[i];
		cr_expect_eq(symbol->inlined, i + 1 < location.symbol_count);
		g_string_append(text, symbol->function ?: "?");
		if (symbol->file)
			append_label(text, symbol);
		if (symbol->inlined)
			g_string_append(text, " < ");
	}
	return g_intern_string(text->str);
}
