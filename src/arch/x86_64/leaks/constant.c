#include <Zydis/Zydis.h>
#include <string.h>

#include "leaks/constant.h"

#define MOST_INSTRUCTIONS 16
#define REGISTERS 16

struct value {
	bool is_known;
	uint64_t number;
};

struct state {
	const struct elf_file *elf;
	uint64_t next; /* instruction */
	struct value registers[REGISTERS];

	/* Code that is not optimised passes its result through a local variable. */
	int64_t local_offset;
	struct value local;
};

static struct value known(uint64_t number)
{
	return (struct value){ true, number };
}

static bool copy_from(struct bytes bytes, uint64_t offset, void *out, size_t size)
{
	struct bytes part = bytes_slice(bytes, offset, size);
	if (part.data)
		memcpy(out, part.data, size);
	return part.data;
}

static struct bytes section_bytes(const struct elf_file *elf, const char *name)
{
	return elf_file_section_bytes(elf, elf_file_section(elf, name));
}

/* The pointer that the loader leaves at an address. */
static struct value load(const struct elf_file *elf, uint64_t address)
{
	struct bytes relocations = section_bytes(elf, ".rela.dyn");
	Elf64_Rela relocation;
	Elf64_Sym symbol;
	uint64_t word;

	for (size_t at = 0; copy_from(relocations, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation)) {
		if (relocation.r_offset != address)
			continue;
		if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			return known(relocation.r_addend);
		bool is_defined = copy_from(section_bytes(elf, ".dynsym"),
					    ELF64_R_SYM(relocation.r_info) * sizeof(symbol),
					    &symbol, sizeof(symbol)) &&
				  symbol.st_shndx != SHN_UNDEF;
		return is_defined ? known(symbol.st_value + relocation.r_addend)
				  : (struct value){ 0 };
	}
	return copy_from(elf_file_bytes_at(elf, address), 0, &word, sizeof(word))
		       ? known(word)
		       : (struct value){ 0 };
}

static struct value *register_of(struct state *state, ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64
		       ? &state->registers[ZydisRegisterGetId(whole)]
		       : NULL;
}

static bool is_local(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       operand->mem.base == ZYDIS_REGISTER_RBP;
}

static struct value address_of(struct state *state, const ZydisDecodedOperand *operand)
{
	const struct value *base = register_of(state, operand->mem.base);
	struct value address =
		base ? *base : known(operand->mem.base == ZYDIS_REGISTER_RIP ? state->next : 0);

	address.number += operand->mem.disp.value;
	address.is_known &= operand->mem.index == ZYDIS_REGISTER_NONE;
	return address;
}

static struct value value_of(struct state *state, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return known(operand->imm.value.u);
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		const struct value *value = register_of(state, operand->reg.value);
		return value ? *value : (struct value){ 0 };
	}
	if (is_local(operand) && operand->mem.disp.value == state->local_offset)
		return state->local;

	struct value address = address_of(state, operand);
	return address.is_known ? load(state->elf, address.number) : address;
}

static bool run(struct state *state, ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands)
{
	struct value value = { 0 };

	if (mnemonic == ZYDIS_MNEMONIC_MOV)
		value = value_of(state, &operands[1]);
	else if (mnemonic == ZYDIS_MNEMONIC_LEA)
		value = address_of(state, &operands[1]);
	else if (mnemonic != ZYDIS_MNEMONIC_POP)
		return mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_NOP ||
		       mnemonic == ZYDIS_MNEMONIC_ENDBR64;

	if (is_local(&operands[0])) {
		state->local_offset = operands[0].mem.disp.value;
		state->local = value;
		return true;
	}
	struct value *written = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER
					? register_of(state, operands[0].reg.value)
					: NULL;
	if (written)
		*written = value;
	return written;
}

bool constant_result(const struct elf_file *elf, uint64_t function, uint64_t *result)
{
	struct state state = { .elf = elf, .next = function };
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
		struct bytes code = elf_file_bytes_at(elf, state.next);
		ZydisDecodedInstruction info;
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

		if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &info,
							 operands)))
			return false;
		state.next += info.length;
		if (info.mnemonic == ZYDIS_MNEMONIC_RET && state.registers[0].is_known) {
			*result = state.registers[0].number;
			return true;
		}
		if (!run(&state, info.mnemonic, operands))
			return false;
	}
	return false;
}
