/* symbols/debug_section.h: the contents of a DWARF section, inflated if need be. */
#pragma once
#include "symbols/elf_file.h"

struct debug_section {
	struct bytes bytes; /* empty if absent, damaged, or inflating to more than 1 GiB */
	void *inflated;	    /* what the caller releases with g_free, maybe NULL */
};

/* The name is what follows ".debug_". The bytes last no longer than the file. */
struct debug_section debug_section_read(const struct elf_file *elf, const char *name);

bool debug_section_exists(const struct elf_file *elf, const char *name);
