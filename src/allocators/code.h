/* allocators/code.h: a module's instructions, where its functions start, and where its calls
 * through the PLT and GOT lead. Addresses are the file's own. */
#pragma once
#include "allocators/machine.h"
#include "symbols/elf_file.h"

struct code;

/* `debug` may be NULL. Both must outlive the result. */
struct code *code_new(const struct elf_file *elf, const struct elf_file *debug);
void code_free(struct code *code);
DEFINE_AUTO(struct code, code_free)

struct instruction code_decode(const struct code *code, uint64_t address);
bool code_starts_function(const struct code *code, uint64_t address);

/* At most one of these is set. */
struct destination {
	uint64_t address;   /* in this module */
	const char *import; /* the name of a function in another */
};

/* Where a jump, branch or call leads, past any PLT stub. */
struct destination code_destination(const struct code *code, const struct instruction *insn);
