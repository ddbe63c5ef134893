/* allocators/instruction.h: what placing probes needs to know of a processor.
 * Registers and conditions are numbered as in heapwatch/encoding.h. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "symbols/file_view.h"

#define WORD_BYTES 8
#define REGISTER_BIT(number) (1U << (number))
#define STACK_CHANGE_UNKNOWN INT32_MIN

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_TRAP,
	FLOW_UNKNOWN, /* not an instruction, or one whose successor we cannot tell */
};

/* What the oldest supported kernel does with a probe on the instruction. */
enum probe_cost {
	PROBE_REFUSED,
	PROBE_STEPPED,
	PROBE_EMULATED,
};

/* An address of the form register plus constant, off the stack, and the one thing that is done with
 * it. */
struct operand {
	enum {
		OPERAND_OTHER,
		OPERAND_SUMMED, /* it goes into the register that is written */
		OPERAND_LOADED, /* the word there does */
		OPERAND_STORED, /* `value`, a register, goes there */
	} use;
	uint8_t base, value;
	int32_t offset;
};

struct instruction {
	uint64_t target;	/* of a direct jump, branch or call; otherwise 0 */
	uint64_t target_slot;	/* the fixed address that an indirect one reads; otherwise 0 */
	uint64_t loaded_slot;	/* the one that a word is read from into a register */
	uint64_t named;		/* a fixed address that it computes, or indexes; otherwise 0 */
	struct operand operand; /* an indirect jump's is that of the address that it goes to */
	int32_t stack_growth;	/* bytes, or STACK_CHANGE_UNKNOWN; a call leaves it as it was */
	uint32_t written;	/* registers, as bits; for a call, all that the callee may change */
	enum flow flow;
	enum probe_cost cost;
	uint8_t length;
	uint8_t taken_when, not_taken_when; /* a branch's conditions */

	/* Each is a register or HW_NO_REGISTER. */
	uint8_t copied; /* whole, into the one that is written */
	uint8_t half_copied;
	uint8_t zeroed;
	uint8_t tested; /* against zero, which sets HW_IF_ZERO */

	bool changes_flags;
	bool writes_memory;
	bool stores;	 /* to memory other than the stack */
	bool is_padding; /* does nothing, or only fills a gap */
};

struct instruction instruction_decode(struct bytes code, uint64_t address);

/* The fixed address that the instruction reads, writes or puts into a register; otherwise 0. */
uint64_t instruction_fixed_address(struct bytes code, uint64_t address);

/* Whether it copies memory, and can be interrupted with part of a word copied. */
bool instruction_copies_in_pieces(struct bytes code);

/* Whether the code might hold a direct call, jump or branch to one of these addresses. Far quicker
 * than decoding it. */
bool instructions_may_lead_to(struct bytes code, uint64_t address, const uint64_t *targets,
			      size_t target_count);
