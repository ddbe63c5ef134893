/* The fixtures and system files that the symbol tests read. */
#pragma once
#include "support/scratch_root.h"
#include "symbols/elf_file.h"
#include "symbols/names.h"

#define SYSTEM_LIBC "/lib/x86_64-linux-gnu/libc.so.6"

/* A copy of a file, as /bin/program in a root of its own. */
struct specimen {
	struct scratch_root *root;
	struct debug_search search;
	struct module_file file; /* its descriptor is writable */
	struct elf_file *elf;
};

/* Here and below, `name` is a fixture's, or an absolute path. */
struct specimen *specimen_new(const char *name);
void specimen_free(struct specimen *specimen);
DEFINE_AUTO(struct specimen, specimen_free)

struct elf_function specimen_function(const struct specimen *specimen, const char *symbol);
uint64_t specimen_offset(const struct specimen *specimen, uint64_t address);

/* The names at an offset, as "function:line < function:line", with "?" for a missing function.
 * A line appears as the @label that it has in its source. */
const char *specimen_describe(const struct specimen *specimen, uint64_t file_offset);

/* Release these with g_free. */
char *fixture_path(const char *name);
char *fixture_read(const char *name, size_t *size);
char *command_output(const char *command);

void fixture_install(const char *name, const struct scratch_root *root, const char *inside);

/* Runs the fixture, and returns one of the file offsets that it prints. */
uint64_t fixture_site(const char *name, unsigned index);

/* What the first site of calls.c is, given all of its debug information. */
#define INLINED_CALLS "inner:@inner < middle:@middle < outer:@outer"

#define expect_names(specimen, file_offset, expected)                                              \
	do {                                                                                       \
		const char *described = specimen_describe(specimen, file_offset);                  \
		cr_expect_str_eq(described, expected, "got %s", described);                        \
	} while (0)
