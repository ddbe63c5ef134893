#include "symbols/names.h"

#include <errno.h>
#include <malloc.h>

#include "base/log.h"
#include "base/page.h"
#include "symbols/debug_file.h"
#include "symbols/debug_section.h"
#include "symbols/demangle.h"
#include "symbols/go_table.h"
#include "symbols/source_index.h"
#include "symbols/symbol_table.h"

#define PARTLY_NAMED "may lack files, lines or inlined calls"

enum file_role {
	FILE_MODULE,
	FILE_DEBUG,
	FILE_EMBEDDED,
	FILE_ROLES
};

struct names {
	struct module_file module;
	struct elf_file *files[FILE_ROLES]; /* any may be NULL */
	struct elf_file *alt;
	struct symbol_table *symbol_table; /* NULL unless it is loaded */
	struct symbol_table *variables;	   /* NULL until it is needed */
	struct source_index *source_index; /* or NULL */
	struct go_table go;
	struct claim terms;    /* for all that it loads */
	GList link;	       /* in the memory's queue while it is loaded */
	GHashTable *mentioned; /* the codes of the failures that have had a notice */
	GArray *result;	       /* of struct symbol */
	GStringChunk *result_strings;
};

static struct symbol_memory *memory_of(const struct names *names)
{
	return names->module.search ? names->module.search->memory : NULL;
}

/* The debug files stay open, as they may not be found again. */
static void unload(struct names *names)
{
	if (names->symbol_table && memory_of(names))
		g_queue_unlink(&memory_of(names)->loaded, &names->link);
	source_index_close(MOVE(names->source_index));
	symbol_table_free(MOVE(names->symbol_table));
	symbol_table_free(MOVE(names->variables));
	elf_file_close(MOVE(names->files[FILE_EMBEDDED]));
}

void names_close(struct names *names)
{
	if (!names)
		return;
	unload(names);
	elf_file_close(names->alt);
	elf_file_close(names->files[FILE_DEBUG]);
	elf_file_close(names->files[FILE_MODULE]);
	g_hash_table_unref(names->mentioned);
	g_array_unref(names->result);
	g_string_chunk_free(names->result_strings);
	g_free(names);
}

const char *names_build_id(const struct names *names)
{
	return elf_file_build_id(names->files[FILE_MODULE]);
}

/* Never unloads `spared`, the handle in use. */
static bool unload_oldest(struct symbol_memory *memory, const struct names *spared)
{
	struct names *oldest = g_queue_peek_head(&memory->loaded);
	if (!oldest || oldest == spared)
		return false;

	unload(oldest);
	/* Or libdw's small blocks would stay resident beside the next module's mappings. */
	malloc_trim(0);
	return true;
}

static bool make_room(void *names)
{
	return unload_oldest(memory_of(names), names);
}

struct names *names_open(const struct module_file *file)
{
	struct names *names = NEW(struct names, *file, .files[FILE_MODULE] = elf_file_open(file));
	names->link.data = names;
	/* Optional because names can be read again, unlike the tables that unwind stacks. */
	names->terms = (struct claim){ module_file_quota(file), .is_optional = true,
				       .make_room = make_room, .context = names };
	names->mentioned = g_hash_table_new(NULL, NULL);
	names->result = g_array_new(FALSE, TRUE, sizeof(struct symbol));
	names->result_strings = g_string_chunk_new(512);
	return names;
}

void names_set_memory_limit(struct symbol_memory *memory, uint64_t limit_bytes)
{
	while (memory->quota.used_bytes > quota_optional_bytes(limit_bytes) &&
	       unload_oldest(memory, NULL))
		continue;
	memory->quota.limit_bytes = limit_bytes;
}

/* Once for each kind of failure. */
static void mention(struct names *names, const char *loss, const struct error *err)
{
	if (g_hash_table_add(names->mentioned, GINT_TO_POINTER(err->code)))
		log_notice("frames in %s %s: %s", names->module.path, loss, err->text);
}

static void load_sources(struct names *names, const struct elf_file *dwarf)
{
	struct error err;

	if (!names->alt)
		names->alt = debug_file_fetch_alt(&names->module, dwarf);
	if (source_index_open(dwarf, names->alt, &names->terms, &err, &names->source_index) < 0) {
		mention(names, "have symbols only, and no files, lines or inlined calls", &err);
	} else if (!names->alt && elf_file_section(dwarf, ".gnu_debugaltlink")) {
		error_set(&err, -ENOENT,
			  "the file that its .gnu_debugaltlink names was not found; install it, or "
			  "give --debug-dir");
		mention(names, PARTLY_NAMED, &err);
	}
}

static void load(struct names *names)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	struct error err = { 0 };

	if (!names->files[FILE_DEBUG] && !debug_section_exists(elf, "info"))
		names->files[FILE_DEBUG] = debug_file_fetch(&names->module, elf);
	if (!names->files[FILE_DEBUG])
		names->files[FILE_EMBEDDED] = debug_file_unpack(elf, &names->terms, &err);
	if (err.code)
		mention(names, "may have no names", &err);
	names->symbol_table =
		symbol_table_new(names->files, FILE_ROLES, elf_file_next_function, &names->terms);

	names->go = go_table_of(elf);
	if (!names->go.format && is_go_module(elf)) {
		error_set(&err, -ENOTSUP, "its table of functions is not that of Go 1.18 to 1.26");
		mention(names, "may lack their names and their Go callers", &err);
	}

	const struct elf_file *dwarf = names->files[FILE_DEBUG] ?: elf;
	if (debug_section_exists(dwarf, "info"))
		load_sources(names, dwarf);
}

static void use(struct names *names)
{
	struct symbol_memory *memory = memory_of(names);

	if (!names->symbol_table)
		load(names);
	else if (memory)
		g_queue_unlink(&memory->loaded, &names->link);
	if (memory)
		g_queue_push_tail_link(&memory->loaded, &names->link);
}

static void name_address(struct names *names, uint64_t address)
{
	struct error err;

	use(names);
	/* Before DWARF, where Go 1.19 has the wrong lines for inlined calls in files that use cgo.
	 */
	go_table_lookup(&names->go, address, names->result_strings, names->result);
	if (names->result->len)
		return;

	if (names->source_index &&
	    source_index_lookup(names->source_index, address, names->result_strings, names->result,
				&err) < 0)
		mention(names, PARTLY_NAMED, &err);

	/* DWARF has the name that a library uses inside, such as _IO_new_fopen for fopen. */
	const char *symbol = symbol_table_find(names->symbol_table, address);
	g_autofree char *function = symbol ? demangle(symbol) : NULL;
	if (!function)
		return;
	g_array_set_size(names->result, MAX(names->result->len, 1));
	g_array_index(names->result, struct symbol, names->result->len - 1).function =
		g_string_chunk_insert(names->result_strings, function);
}

struct location names_lookup(struct names *names, uint64_t file_offset)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	uint64_t address = file_offset;

	g_array_set_size(names->result, 0);
	g_string_chunk_clear(names->result_strings);
	if (elf && elf_file_address_of(elf, file_offset, &address))
		name_address(names, address);

	g_array_set_size(names->result, MAX(names->result->len, 1));
	return (struct location){
		.offset = address,
		.symbol_count = names->result->len,
		.symbols = &g_array_index(names->result, struct symbol, 0),
	};
}

bool names_lookup_variable(struct names *names, uint64_t file_offset, uint64_t distance,
			   char **name)
{
	const struct elf_file *elf = names->files[FILE_MODULE];
	uint64_t address;

	/* A mapping's first page may begin in another segment, or end before its own begins. */
	if (!elf || (!elf_file_address_of(elf, file_offset + page_bytes() - 1, &address) &&
		     !elf_file_address_of(elf, file_offset, &address)))
		return false;
	address = (address & -page_bytes()) + distance;
	if (!elf_file_loads(elf, address))
		return false;

	use(names);
	if (!names->variables)
		names->variables = symbol_table_new(names->files, FILE_ROLES,
						    elf_file_next_variable, &names->terms);
	const char *symbol = symbol_table_find(names->variables, address);
	*name = symbol ? demangle(symbol) : NULL;
	return true;
}
