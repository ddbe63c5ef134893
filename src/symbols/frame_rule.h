/* symbols/frame_rule.h: this machine's unwind rules, from call frame information or without it. */
#pragma once
#include "heapwatch/rule.h"
#include "symbols/frame_row.h"

/* The entry must cover the address. Malformed instructions give HW_RULE_UNSUPPORTED. */
struct hw_rule frame_rule_at(const struct frame_entry *entry, uint64_t address);

/* For code that has no entry. Recognises the start of a program, thread or coroutine, and a signal
 * handler's return, by their code. Anything else is left to the frame pointer. */
struct hw_rule bare_code_rule(const struct elf_file *elf, uint64_t address);

/* For compiled code that has no entry: the rule that its instructions show, or HW_RULE_UNSUPPORTED.
 */
struct hw_rule code_rule(const struct elf_file *elf, uint64_t address);
