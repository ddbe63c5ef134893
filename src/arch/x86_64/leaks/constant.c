#include "leaks/constant.h"

#include "machine/decoder.h"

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

static const struct value unknown;

static struct value known(uint64_t number)
{
	return (struct value){ true, number };
}

/* The pointer that the loader leaves at an address. */
static struct value load(const struct elf_file *elf, uint64_t address)
{
	struct bytes relocations = elf_file_named_bytes(elf, ".rela.dyn");
	Elf64_Rela relocation;
	Elf64_Sym symbol;
	uint64_t word;

	for (size_t at = 0; bytes_copy(relocations, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation)) {
		if (relocation.r_offset != address)
			continue;
		if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			return known(relocation.r_addend);
		bool is_defined = bytes_copy(elf_file_named_bytes(elf, ".dynsym"),
					     ELF64_R_SYM(relocation.r_info) * sizeof(symbol),
					     &symbol, sizeof(symbol)) &&
				  symbol.st_shndx != SHN_UNDEF;
		return is_defined ? known(symbol.st_value + relocation.r_addend) : unknown;
	}
	bool is_stored = bytes_copy(elf_file_bytes_at(elf, address), 0, &word, sizeof(word));
	return is_stored ? known(word) : unknown;
}

static struct value *register_of(struct state *state, ZydisRegister name)
{
	uint8_t number = register_number(name);
	return number == HW_NO_REGISTER ? NULL : &state->registers[number];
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
		return value ? *value : unknown;
	}
	if (is_local(operand) && operand->mem.disp.value == state->local_offset)
		return state->local;

	struct value address = address_of(state, operand);
	return address.is_known ? load(state->elf, address.number) : address;
}

static bool run(struct state *state, ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands)
{
	struct value value = unknown;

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
	bool is_register = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER;
	struct value *written = is_register ? register_of(state, operands[0].reg.value) : NULL;
	if (written)
		*written = value;
	return written;
}

bool constant_result(const struct elf_file *elf, uint64_t function, uint64_t *result)
{
	struct state state = { .elf = elf, .next = function };

	for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
		struct bytes code = elf_file_bytes_at(elf, state.next);
		struct decoded next;

		if (!decode_instruction(code.data, code.size, &next))
			return false;
		state.next += next.info.length;
		if (next.info.mnemonic == ZYDIS_MNEMONIC_RET && state.registers[0].is_known) {
			*result = state.registers[0].number;
			return true;
		}
		if (!run(&state, next.info.mnemonic, next.operands))
			return false;
	}
	return false;
}
