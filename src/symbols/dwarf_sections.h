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

struct dwarf_sections;

/* The memory that opening one would take. */
uint64_t dwarf_sections_cost_bytes(const struct elf_file *elf);

/* Borrows the file. */
int dwarf_sections_open(const struct elf_file *elf, struct error *err, struct dwarf_sections **out);
void dwarf_sections_close(struct dwarf_sections *sections); /* accepts NULL */

/* A new handle, or NULL. End it with dwarf_end before dwarf_sections_close. */
Dwarf *dwarf_sections_begin(const struct dwarf_sections *sections);

struct bytes dwarf_sections_lines(const struct dwarf_sections *sections); /* .debug_line */
