/* symbols/dwarf_image.h: a libdw handle that sees only the sections that naming needs.
 *
 * Given a whole file, libdw inflates every debug section with no limit, and opens whatever path
 * .gnu_debugaltlink names. It also opens split DWARF files when dwarf_get_units or dwarf_cu_info
 * is asked for a sub-DIE, so never ask for one. */
#pragma once
#include <elfutils/libdw.h>

#include "symbols/elf_file.h"

struct dwarf_image;

/* Borrows the file. NULL if it has no readable DWARF. */
struct dwarf_image *dwarf_image_open(const struct elf_file *elf);
void dwarf_image_close(struct dwarf_image *image); /* accepts NULL */

Dwarf *dwarf_image_handle(const struct dwarf_image *image);
