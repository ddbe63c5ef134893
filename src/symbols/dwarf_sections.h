/* symbols/dwarf_sections.h: an ELF file in memory that shows libdw only the sections that naming
 * needs.
 *
 * Given a whole file, libdw inflates every debug section with no limit, and opens whatever path
 * .gnu_debugaltlink names. It also opens split DWARF files when dwarf_get_units or dwarf_cu_info
 * is asked for a sub-DIE, so never ask for one. */
#pragma once
#include <elfutils/libdw.h>

#include "base/error.h"
#include "symbols/elf_file.h"

/* libdw cannot say what it holds. It keeps a record for each unit that it has passed, and each
 * unit's abbreviations up to the last that it needed. */
#define LIBDW_UNIT_BYTES 1024
#define LIBDW_ABBREVIATION_BYTES 96

struct dwarf_sections;

enum dwarf_use {
	DWARF_FOR_CODE,
	DWARF_FOR_TYPES, /* without lines or ranges */
};

/* The memory that opening one would take. */
uint64_t dwarf_sections_cost_bytes(const struct elf_file *elf, enum dwarf_use use);

/* Borrows the file. */
int dwarf_sections_open(const struct elf_file *elf, enum dwarf_use use, struct error *err,
			struct dwarf_sections **out);

/* A split unit's sections, and its own part of the module's .debug_addr. */
struct unit_sections {
	struct bytes entries;
	struct bytes abbreviations;
	struct bytes strings;
	struct bytes string_offsets;
	struct bytes addresses;
};

/* Shows them as a whole program's. Borrows the bytes. NULL if libelf refuses. */
struct dwarf_sections *dwarf_sections_of_unit(struct unit_sections unit);

void dwarf_sections_close(struct dwarf_sections *sections); /* accepts NULL */

/* A new handle, or NULL. End it with dwarf_end before dwarf_sections_close. */
Dwarf *dwarf_sections_begin(const struct dwarf_sections *sections);

struct bytes dwarf_sections_lines(const struct dwarf_sections *sections);     /* .debug_line */
struct bytes dwarf_sections_entries(const struct dwarf_sections *sections);   /* .debug_info */
struct bytes dwarf_sections_addresses(const struct dwarf_sections *sections); /* .debug_addr */
struct bytes dwarf_sections_ranges(const struct dwarf_sections *sections);    /* .debug_ranges */
