/* symbols/frame_rule.h: from a row of call frame information to this machine's kind of rule. */
#pragma once
#include "heapwatch/rule.h"
#include "symbols/frame_row.h"

/* The entry must cover the address. Malformed instructions give HW_RULE_UNSUPPORTED. */
struct hw_rule frame_rule_at(const struct frame_entry *entry, uint64_t address);
