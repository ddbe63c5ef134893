/* symbols/cfi.h: unwind rules from a module's call frame information.
 * A handle belongs to one thread. It shares nothing with the module's names, so that reading a
 * large debug file never holds up unwinding. */
#pragma once
#include <stdint.h>

#include "base/cleanup.h"
#include "heapwatch/rule.h"
#include "symbols/module_file.h"

struct cfi;

/* Never fails: a file that cannot be read has no CFI. */
struct cfi *cfi_open(const struct module_file *file);
void cfi_close(struct cfi *cfi); /* accepts NULL */
DEFINE_AUTO(struct cfi, cfi_close)

/* The rule for the instruction that covers file_offset. Never HW_RULE_MISSING. */
struct hw_rule cfi_rule(struct cfi *cfi, uint64_t file_offset);
