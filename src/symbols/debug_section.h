/* symbols/debug_section.h: the contents of a DWARF section, inflated if need be. */
#pragma once
#include "base/error.h"
#include "symbols/elf_file.h"

struct debug_section {
	struct bytes bytes; /* empty if the file has no such section */
	bool is_inflated;
};

/* In all of these, the name is what follows ".debug_". */
bool debug_section_exists(const struct elf_file *elf, const char *name);

/* The memory that reading it would take. */
uint64_t debug_section_cost_bytes(const struct elf_file *elf, const char *name);

/* The bytes last no longer than the file. An error gives the cause and the remedy. */
int debug_section_read(const struct elf_file *elf, const char *name, struct error *err,
		       struct debug_section *out);
void debug_section_close(struct debug_section *section);
