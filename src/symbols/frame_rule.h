/* symbols/frame_rule.h: from one function's call frame instructions to an x86-64 rule. */
#pragma once
#include "heapwatch/rule.h"
#include "symbols/frame_table.h"

/* The entry must cover the address. Malformed instructions give HW_RULE_UNSUPPORTED. */
struct hw_rule frame_rule_at(const struct frame_entry *entry, uint64_t address);

/* How many bytes at the top of the frame hold the return address and its callers' registers. */
uint64_t frame_saved_bytes(const struct frame_entry *entry, uint64_t address);
