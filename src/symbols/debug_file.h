/* symbols/debug_file.h: finding the files that hold what was stripped from a module.
 *
 * The search goes through the target's root, then heapwatch's own /usr/lib/debug, then each
 * --debug-dir. A file counts only if its build id, or failing that its checksum, is the right one.
 * Each function returns NULL if there is no such file. Only addresses carry over from a debug file
 * to its module: take bytes and file offsets from the module itself. */
#pragma once
#include "base/error.h"
#include "symbols/elf_file.h"

/* The separate debug file of `elf`, which was opened from `file`. Never uses the network. */
struct elf_file *debug_file_open(const struct module_file *file, const struct elf_file *elf);

/* The same, but asks debuginfod last if the search allows it, and so may take long. */
struct elf_file *debug_file_fetch(const struct module_file *file, const struct elf_file *elf);

/* The file into which dwz moved what `dwarf` shares with other debug files. May take as long. */
struct elf_file *debug_file_fetch_alt(const struct module_file *file, const struct elf_file *dwarf);

/* Calls `take` with each file that may be the module's .dwp package or the .dwo file of that name,
 * until it returns true. It takes ownership in either case. `directory` is the compiler's. */
void debug_file_offer_split(const struct module_file *file, const char *directory, const char *name,
			    bool (*take)(void *context, struct elf_file *candidate), void *context);

/* MiniDebugInfo: a compressed symbol table within the module. One that cannot be read gets a
 * notice. */
struct elf_file *debug_file_open_embedded(const struct elf_file *elf);

/* The same, with memory on these terms, and no notice. err->code is 0 unless it cannot be read. */
struct elf_file *debug_file_unpack(const struct elf_file *elf, const struct claim *terms,
				   struct error *err);
