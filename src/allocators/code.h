/* allocators/code.h: a module's instructions, where its functions start, and where its calls
 * through the PLT and GOT lead. Addresses are the file's own. */
#pragma once
#include "allocators/detect.h"
#include "allocators/instruction.h"
#include "symbols/elf_file.h"

struct module_code;

/* `debug` may be NULL. Both must outlive the result. */
struct module_code *code_new(const struct elf_file *elf, const struct elf_file *debug);
void code_free(struct module_code *code);
DEFINE_AUTO(struct module_code, code_free)

struct instruction code_decode(const struct module_code *code, uint64_t address);
bool code_starts_function(const struct module_code *code, uint64_t address);

/* From the last start of a function at or below the address, or 0, to the next, or UINT64_MAX. */
struct span code_between_starts(const struct module_code *code, uint64_t address);

/* The function around an address, as far as its neighbours show. Empty if there is none. */
struct span code_function_at(const struct module_code *code, uint64_t address);

struct bytes code_data(const struct module_code *code, uint64_t address);

/* At most one of these is set. */
struct destination {
	uint64_t address;   /* in this module */
	const char *import; /* the name of a function in another */
};

/* Where a jump, branch or call leads, past any PLT stub. */
struct destination code_destination(const struct module_code *code, const struct instruction *insn);

/* Whether it leads to memset or the like, which return their first argument. */
bool code_leads_to_copy(const struct module_code *code, const struct instruction *insn);

/* False only where that is certain of the function that it calls. */
bool code_may_return(const struct module_code *code, const struct instruction *call);

/* The address in this module that a variable starts with, or 0. */
uint64_t code_first_value(const struct module_code *code, uint64_t variable);
