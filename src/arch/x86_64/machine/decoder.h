/* machine/decoder.h: Zydis, set up for 64-bit code. */
#pragma once
#include <Zydis/Zydis.h>
#include <stdbool.h>

#include "heapwatch/encoding.h"

struct decoded {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* False if the bytes do not begin with a whole instruction. */
static inline bool decode_instruction(const uint8_t *code, size_t size, struct decoded *out)
{
	ZydisDecoder decoder;

	*out = (struct decoded){ 0 };
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, code, size, &out->info, out->operands));
}

/* The general register that this is, or is a part of; or HW_NO_REGISTER. */
static inline uint8_t register_number(ZydisRegister part)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
	return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(whole)
								    : HW_NO_REGISTER;
}
