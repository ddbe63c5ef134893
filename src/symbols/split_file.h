/* symbols/split_file.h: the sections of one unit in a .dwo file or a .dwp package. */
#pragma once
#include "symbols/debug_section.h"

enum split_part {
	SPLIT_ENTRIES,
	SPLIT_ABBREVIATIONS,
	SPLIT_STRING_OFFSETS,
	SPLIT_RANGE_LISTS,
	SPLIT_STRINGS,
	SPLIT_INDEX, /* only a package has one */
	SPLIT_PARTS,
};

struct split_file;

/* Takes ownership of `elf`. What the claim grows by stays with the caller. -ENOMEM if it is
 * refused. */
int split_file_open(struct elf_file *elf, struct claim *claim, struct error *err,
		    struct split_file **out);
void split_file_close(struct split_file *file); /* accepts NULL */

/* False if it is a package that lacks the unit. A .dwo file gives all that it has, for any id. */
bool split_file_find(const struct split_file *file, uint64_t unit_id,
		     struct bytes parts[SPLIT_PARTS]);

void split_file_drop_pages(const struct split_file *file);
