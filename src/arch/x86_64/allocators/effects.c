#include "allocators/effects.h"

#include "machine/decoder.h"

#define STACK_GUARD_OFFSET 0x28

static uint32_t bit_of(ZydisRegister part)
{
	return register_number(part) == HW_NO_REGISTER ? 0 : REGISTER_BIT(register_number(part));
}

static bool is_arithmetic(const ZydisDecodedInstruction *info)
{
	switch (info->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_BMI1:
	case ZYDIS_CATEGORY_BMI2:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_LZCNT:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
		return true;
	default:
		return info->mnemonic == ZYDIS_MNEMONIC_LEA;
	}
}

static void add_register(const ZydisDecodedOperand *operand, struct effects *out)
{
	uint32_t bit = bit_of(operand->reg.value);

	if (operand->actions == ZYDIS_OPERAND_ACTION_WRITE && operand->size >= 32)
		out->replaced |= bit;
	else
		out->read |= bit;
	if (!bit && ZydisRegisterGetClass(operand->reg.value) != ZYDIS_REGCLASS_FLAGS)
		out->is_plain = false;
}

static void add_memory(const ZydisDecodedOperand *operand, bool is_move, struct effects *out)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;
	bool is_local = memory->segment == ZYDIS_REGISTER_FS;

	out->read |= bit_of(memory->base) | bit_of(memory->index);
	out->loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
	out->uses_tls |= is_local && (memory->base || memory->disp.value != STACK_GUARD_OFFSET);
	if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return;
	if (is_move && !is_local && !memory->index)
		out->stored_at = register_number(memory->base);
	out->is_plain &= out->stored_at != HW_NO_REGISTER;
}

static void add_idioms(ZydisMnemonic name, const ZydisDecodedOperand *to,
		       const ZydisDecodedOperand *from, struct effects *out)
{
	bool by_constant =
		from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && from->imm.value.s != INT32_MIN;
	bool to_memory = to->type == ZYDIS_OPERAND_TYPE_MEMORY && !to->mem.index;

	out->offset = to_memory ? (int32_t)to->mem.disp.value : 0;
	if (to->size != 64)
		return;
	if (out->stored_at != HW_NO_REGISTER && from->type == ZYDIS_OPERAND_TYPE_REGISTER)
		out->stored = register_number(from->reg.value);
	if (name == ZYDIS_MNEMONIC_CMP && to_memory && by_constant && !from->imm.value.s)
		out->tested_at = register_number(to->mem.base);
	if ((name == ZYDIS_MNEMONIC_ADD || name == ZYDIS_MNEMONIC_SUB) && by_constant)
		out->added = name == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s;
}

static void add_flags(const ZydisDecodedInstruction *info, const ZydisDecodedOperand *second,
		      struct effects *out)
{
	if (info->cpu_flags && info->cpu_flags->tested)
		out->read |= FLAGS_BIT;

	switch (info->mnemonic) {
	case ZYDIS_MNEMONIC_CMP:
		out->compares = true;
		out->clears_overflow =
			second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && second->imm.value.u == 0;
		break;
	case ZYDIS_MNEMONIC_TEST:
		out->compares = out->clears_overflow = true;
		break;
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_XOR:
		out->clears_overflow = true;
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		break;
	default:
		return;
	}
	out->replaced |= FLAGS_BIT;
}

struct effects effects_decode(struct bytes code)
{
	struct effects out = { .pushed = HW_NO_REGISTER,
			       .stored_at = HW_NO_REGISTER,
			       .stored = HW_NO_REGISTER,
			       .tested_at = HW_NO_REGISTER,
			       .factor = HW_NO_REGISTER };
	struct instruction insn = instruction_decode(code, 0);
	struct decoded d;
	const ZydisDecodedOperand *operands = d.operands;

	if (!decode_instruction(code.data, code.size, &d) ||
	    d.info.meta.category == ZYDIS_CATEGORY_SYSCALL ||
	    d.info.meta.category == ZYDIS_CATEGORY_INTERRUPT) {
		out.read = UINT32_MAX;
		return out;
	}
	out.is_plain = insn.is_padding || is_arithmetic(&d.info);
	if (insn.is_padding)
		return out;

	for (unsigned i = 0; i < d.info.operand_count; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
			add_register(&operands[i], &out);
		else if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			add_memory(&operands[i], d.info.mnemonic == ZYDIS_MNEMONIC_MOV, &out);
	}
	if (d.info.mnemonic == ZYDIS_MNEMONIC_IMUL && d.info.operand_count_visible == 2 &&
	    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[1].size == 64)
		out.factor = register_number(operands[1].reg.value);
	add_flags(&d.info, &operands[1], &out);
	add_idioms(d.info.mnemonic, &operands[0], &operands[1], &out);

	/* These leave their result alone if the source is zero. */
	if (d.info.mnemonic == ZYDIS_MNEMONIC_BSF || d.info.mnemonic == ZYDIS_MNEMONIC_BSR ||
	    d.info.mnemonic == ZYDIS_MNEMONIC_TZCNT || d.info.mnemonic == ZYDIS_MNEMONIC_LZCNT)
		out.read |= insn.written;
	if (insn.zeroed != HW_NO_REGISTER) {
		out.read &= ~REGISTER_BIT(insn.zeroed);
		out.replaced |= REGISTER_BIT(insn.zeroed);
	}
	if (d.info.mnemonic == ZYDIS_MNEMONIC_PUSH && insn.stack_growth == WORD_BYTES &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER) {
		out.pushed = register_number(operands[0].reg.value);
		out.is_plain = out.pushed != HW_NO_REGISTER;
	}
	return out;
}
