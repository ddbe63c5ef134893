/* leaks/constant.h: what a function that only returns a fixed address returns, read from its file.
 * Nothing is run. */
#pragma once
#include "symbols/elf_file.h"

/* Addresses are the file's own. False if the function does anything else. */
bool constant_result(const struct elf_file *elf, uint64_t function, uint64_t *result);
