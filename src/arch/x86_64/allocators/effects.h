/* allocators/effects.h: what the gate must know of an instruction, beyond struct instruction. */
#pragma once
#include "allocators/instruction.h"

#define FLAGS_BIT (1U << 16) /* beside the bits of the registers */

struct effects {
	uint32_t read;	   /* registers and flags whose old value matters */
	uint32_t replaced; /* those whose old value is wholly gone afterwards */
	uint8_t pushed;	   /* a register, or HW_NO_REGISTER */
	uint8_t stored_at; /* the base register of a plain store, or HW_NO_REGISTER */
	uint8_t stored;	   /* the whole register that it stores, likewise */
	uint8_t tested_at; /* the base register of a word that is compared with zero, likewise */
	uint8_t factor;	   /* the whole register that another is multiplied by, likewise */
	int32_t offset;	   /* from either base */
	int32_t added;	   /* to the whole register that is written; or 0 */

	/* It changes only general registers and flags, or else pushes or has `stored_at`. */
	bool is_plain;
	bool loads;
	bool compares; /* it changes only the flags */
	bool clears_overflow;
	bool uses_tls;
};

struct effects effects_decode(struct bytes code);
