/* symbols/frame_row.h: runs a function's call frame instructions up to one address.
 * "CFA" is the caller's stack pointer. Offsets are kept unsigned so that bad ones just wrap. */
#pragma once
#include "symbols/frame_table.h"

/* Where the caller's value of a register is. */
struct saved_register {
	enum {
		SAVED_UNCHANGED,
		SAVED_UNDEFINED,
		SAVED_AT_CFA,
		SAVED_AT_EXPRESSION,
		SAVED_ELSEWHERE,
	} kind;
	uint64_t offset;
	struct bytes expression;
};

struct frame_row {
	uint64_t cfa_register;
	uint64_t cfa_offset;
	struct bytes cfa_expression; /* if not empty, it replaces the two above */
	struct saved_register frame_pointer;
	struct saved_register base_pointer;
	struct saved_register return_address;
	bool has_other_registers; /* besides the frame pointer and the return address */
	uint64_t end;		  /* where the next row begins, or the function ends */
};

/* The entry must cover the address. False if its instructions are malformed. */
bool frame_row_at(const struct frame_entry *entry, uint64_t address, struct frame_row *out);

/* How many bytes at the top of the frame hold the return address and its callers' registers. */
uint64_t frame_saved_bytes(const struct frame_entry *entry, uint64_t address);
