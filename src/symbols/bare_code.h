/* symbols/bare_code.h: rules for code that has no call frame information. */
#pragma once
#include "heapwatch/rule.h"
#include "symbols/elf_file.h"

/* Recognises the start of a program, thread or coroutine, and a signal handler's return, by their
 * code. Anything else is left to the frame pointer. */
struct hw_rule bare_code_rule(const struct elf_file *elf, uint64_t address);
