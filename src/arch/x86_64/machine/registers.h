/* machine/registers.h: the general registers, by their numbers in instruction encodings. */
#pragma once
#include <stdint.h>

enum {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15
};

#define RESULT_REGISTER RAX
#define FRAME_POINTER_REGISTER RBP
#define BASE_POINTER_REGISTER RBX /* the other one that a frame may be based on */

/* Where a C function is given that argument, counting from 1. */
static inline uint8_t argument_register(unsigned argument)
{
	static const uint8_t registers[] = { RDI, RSI, RDX, RCX, R8, R9 };
	return registers[argument - 1];
}
