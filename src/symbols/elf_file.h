/* symbols/elf_file.h: the headers, bytes and function symbols of an ELF file.
 *
 * Opening reads only the headers. A handle never changes, so any thread may read it, and what it
 * returns is valid until it is closed. An "address" is the file's own, before relocation. */
#pragma once
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "symbols/file_view.h"
#include "symbols/module_file.h"

struct elf_file {
	struct module_file module; /* that it is, or was found for; it has no descriptor */
	struct bytes contents;	   /* indexed by file offset */
	uint64_t entry;
	struct claim claim; /* for a file in memory; released when it is closed */

	/* Private to elf_file.c. */
	GArray *segments; /* Elf64_Phdr */
	GArray *sections; /* Elf64_Shdr */
	struct bytes section_names;
	struct symbol_section {
		struct bytes symbols;
		struct bytes strings;
		size_t count;
	} dynsym, symtab;
	char *build_id;
};

/* NULL unless it is an ELF64 file for this machine. */
struct elf_file *elf_file_open(const struct module_file *file);
struct elf_file *elf_file_open_fd(int fd); /* the descriptor may be closed afterwards */
void elf_file_close(struct elf_file *elf); /* accepts NULL */
DEFINE_AUTO(struct elf_file, elf_file_close)

const char *elf_file_build_id(const struct elf_file *elf); /* in hex, or NULL; accepts NULL */

/* A build id in hex, or NULL if its length is absurd. Release it with g_free. */
char *elf_build_id_text(struct bytes id);

/* Both are false if no loaded segment holds the place. */
bool elf_file_address_of(const struct elf_file *elf, uint64_t file_offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *elf, uint64_t address, uint64_t *file_offset);

bool elf_file_loads(const struct elf_file *elf, uint64_t address); /* zeroed memory too */

/* From an address to the end of its segment; empty if the file has nothing there. */
struct bytes elf_file_bytes_at(const struct elf_file *elf, uint64_t address);

/* The first of that type (PT_*) or name, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, uint32_t type);
const Elf64_Shdr *elf_file_section(const struct elf_file *elf, const char *name);

/* As stored, so maybe compressed. Empty if `section` is NULL or has no contents in the file. */
struct bytes elf_file_section_bytes(const struct elf_file *elf, const Elf64_Shdr *section);
struct bytes elf_file_named_bytes(const struct elf_file *elf, const char *section_name);

struct elf_function {
	const char *name; /* mangled; in .symtab it may end with @VERSION or @@VERSION */
	uint64_t address;
	uint64_t size;	 /* 0 if not known */
	uint8_t binding; /* STB_GLOBAL, STB_WEAK or STB_LOCAL */
	uint8_t type;	 /* STT_FUNC or STT_GNU_IFUNC */
	bool dynamic;	 /* from .dynsym */
};

/* Yields the defined functions of .dynsym and then of .symtab, so one in both comes twice. Start
 * with *cursor at 0. For a stripped file's other functions, see symbols/debug_file.h. */
bool elf_file_next_function(const struct elf_file *elf, size_t *cursor, struct elf_function *out);

/* The same for variables, of type STT_OBJECT. */
bool elf_file_next_variable(const struct elf_file *elf, size_t *cursor, struct elf_function *out);
