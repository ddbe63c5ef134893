/* symbols/dwarf_image.h: an ELF file in memory that shows libdw only the sections that naming
 * needs.
 *
 * Given a whole file, libdw inflates every debug section with no limit, and opens whatever path
 * .gnu_debugaltlink names. It also opens split DWARF files when dwarf_get_units or dwarf_cu_info
 * is asked for a sub-DIE, so never ask for one. */
#pragma once
#include <elfutils/libdw.h>

#include "base/error.h"
#include "symbols/elf_file.h"

struct dwarf_image;

/* The memory that opening one would take. */
uint64_t dwarf_image_cost_bytes(const struct elf_file *elf);

/* Borrows the file. */
int dwarf_image_open(const struct elf_file *elf, struct error *err, struct dwarf_image **out);
void dwarf_image_close(struct dwarf_image *image); /* accepts NULL */

/* A new handle, or NULL. End it with dwarf_end before the image is closed. */
Dwarf *dwarf_image_begin(const struct dwarf_image *image);

struct bytes dwarf_image_lines(const struct dwarf_image *image); /* .debug_line */
