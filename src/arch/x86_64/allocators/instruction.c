#include "allocators/instruction.h"

#include <string.h>

#include "machine/decoder.h"
#include "machine/registers.h"

#define CALL_CLOBBERS                                                                              \
	(REGISTER_BIT(RAX) | REGISTER_BIT(RCX) | REGISTER_BIT(RDX) | REGISTER_BIT(RSI) |           \
	 REGISTER_BIT(RDI) | REGISTER_BIT(R8) | REGISTER_BIT(R9) | REGISTER_BIT(R10) |             \
	 REGISTER_BIT(R11))

static uint8_t enclosing_register(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_number(operand->reg.value)
							    : HW_NO_REGISTER;
}

static uint8_t whole_register(const ZydisDecodedOperand *operand)
{
	return operand->size == 64 ? enclosing_register(operand) : HW_NO_REGISTER;
}

static bool has_prefix(const struct decoded *d, uint8_t prefix)
{
	for (unsigned i = 0; i < d->info.raw.prefix_count; i++) {
		if (d->info.raw.prefixes[i].value == prefix)
			return true;
	}
	return false;
}

static bool is_jcc(const struct decoded *d)
{
	uint8_t row = d->info.opcode & 0xf0;
	return d->info.meta.category == ZYDIS_CATEGORY_COND_BR &&
	       row == (d->info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);
}

static enum flow flow_of(const struct decoded *d)
{
	if (d->info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return FLOW_UNKNOWN;

	switch (d->info.mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return FLOW_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_TRAP;
	default:
		return d->info.meta.category == ZYDIS_CATEGORY_COND_BR ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static struct operand operand_at(const struct decoded *d, const ZydisDecodedOperand *memory,
				 int use)
{
	const ZydisDecodedOperandMem *at = &memory->mem;
	if (memory->type != ZYDIS_OPERAND_TYPE_MEMORY || at->index != ZYDIS_REGISTER_NONE ||
	    ZydisRegisterGetClass(at->base) != ZYDIS_REGCLASS_GPR64 ||
	    at->base == ZYDIS_REGISTER_RSP || d->info.attributes & ZYDIS_ATTRIB_HAS_SEGMENT)
		return (struct operand){ 0 };
	return (struct operand){ .use = use,
				 .base = ZydisRegisterGetId(at->base),
				 .value = whole_register(&d->operands[1]),
				 .offset = (int32_t)at->disp.value };
}

static void find_target(const struct decoded *d, uint64_t address, struct instruction *out)
{
	const ZydisDecodedOperand *operand = &d->operands[0];
	ZyanU64 absolute = 0;

	out->operand = operand_at(d, operand, OPERAND_LOADED);
	if (whole_register(operand) != HW_NO_REGISTER)
		out->operand =
			(struct operand){ .use = OPERAND_SUMMED, .base = whole_register(operand) };
	if (!ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&d->info, operand, address, &absolute)))
		return;
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		out->target = absolute;
	else if (operand->mem.base == ZYDIS_REGISTER_RIP)
		out->target_slot = absolute;
}

/* Errs towards refusing: it also names what some kernels get wrong, such as `xchg r8, rax`,
 * which they take for a nop, and what no allocator begins with. A call that the kernel emulates
 * or steps leaves a shadow stack without its return address, and the return then kills. */
static bool is_refused(const struct decoded *d, enum flow flow)
{
	static const uint8_t prefixes[] = { 0xf0, 0x26, 0x2e, 0x36, 0x3e };
	for (size_t i = 0; i < sizeof(prefixes); i++) {
		if (has_prefix(d, prefixes[i]))
			return true;
	}

	switch (d->info.meta.category) {
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSTEM:
		return true;
	default:
		break;
	}

	bool is_long_nop_opcode = d->info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
				  d->info.opcode == 0x90 && d->info.length > 1;
	return d->info.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || is_long_nop_opcode ||
	       flow == FLOW_CALL || flow == FLOW_TRAP || flow == FLOW_UNKNOWN ||
	       (flow == FLOW_BRANCH && !is_jcc(d)) || (flow != FLOW_NEXT && has_prefix(d, 0x66));
}

static enum probe_cost cost_of(const struct decoded *d, const struct instruction *insn)
{
	if (is_refused(d, insn->flow))
		return PROBE_REFUSED;
	if (insn->target)
		return PROBE_EMULATED;
	if (d->info.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return PROBE_STEPPED;

	bool is_plain = d->info.length == 1 || (d->info.length == 2 && has_prefix(d, 0x41));
	bool is_push = (d->info.opcode & 0xf8) == 0x50;
	return is_plain && (is_push || d->info.opcode == 0x90) ? PROBE_EMULATED : PROBE_STEPPED;
}

static void find_writes(const struct decoded *d, struct instruction *out)
{
	for (unsigned i = 0; i < d->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &d->operands[i];
		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;

		uint8_t number = enclosing_register(operand);
		out->writes_memory |= operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
		if (number != HW_NO_REGISTER)
			out->written |= REGISTER_BIT(number);
		else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			out->stores |= operand->mem.base != ZYDIS_REGISTER_RSP;
		else if (operand->reg.value == ZYDIS_REGISTER_RFLAGS)
			out->changes_flags = true;
	}

	if (out->flow == FLOW_CALL || d->info.meta.category == ZYDIS_CATEGORY_SYSCALL) {
		out->written = CALL_CLOBBERS;
		out->writes_memory = out->stores = true;
		out->changes_flags = true;
	}
}

static int32_t stack_growth_of(const struct decoded *d)
{
	const ZydisDecodedOperand *to = &d->operands[0], *from = &d->operands[1];
	bool by_constant = whole_register(to) == RSP &&
			   from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			   from->imm.value.s != STACK_CHANGE_UNKNOWN;
	bool by_word = d->info.operand_width == 64 && enclosing_register(to) != RSP;

	if (d->info.mnemonic == ZYDIS_MNEMONIC_PUSH && by_word)
		return WORD_BYTES;
	if (d->info.mnemonic == ZYDIS_MNEMONIC_POP && by_word)
		return -WORD_BYTES;
	if (d->info.mnemonic == ZYDIS_MNEMONIC_SUB && by_constant)
		return from->imm.value.s;
	if (d->info.mnemonic == ZYDIS_MNEMONIC_ADD && by_constant)
		return -from->imm.value.s;
	return STACK_CHANGE_UNKNOWN;
}

static struct operand operand_of(const struct decoded *d)
{
	const ZydisDecodedOperand *to = &d->operands[0], *from = &d->operands[1];
	ZydisMnemonic name = d->info.mnemonic;

	if (name == ZYDIS_MNEMONIC_MOV && whole_register(from) != HW_NO_REGISTER)
		return operand_at(d, to, OPERAND_STORED);
	if (whole_register(to) == HW_NO_REGISTER)
		return (struct operand){ 0 };
	if (name == ZYDIS_MNEMONIC_MOV || name == ZYDIS_MNEMONIC_LEA)
		return operand_at(d, from,
				  name == ZYDIS_MNEMONIC_MOV ? OPERAND_LOADED : OPERAND_SUMMED);
	if (name == ZYDIS_MNEMONIC_ADD && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct operand){ .use = OPERAND_SUMMED,
					 .base = whole_register(to),
					 .offset = (int32_t)from->imm.value.s };
	return (struct operand){ 0 };
}

static uint64_t address_named(const struct decoded *d, uint64_t address)
{
	for (unsigned i = 0; i < d->info.operand_count_visible; i++) {
		const ZydisDecodedOperandMem *at = &d->operands[i].mem;
		if (d->operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		if (at->base == ZYDIS_REGISTER_NONE && at->index != ZYDIS_REGISTER_NONE)
			return at->disp.value;
		if (at->base == ZYDIS_REGISTER_RIP && d->info.mnemonic == ZYDIS_MNEMONIC_LEA)
			return address + d->info.length + at->disp.value;
	}
	return 0;
}

static uint64_t slot_loaded(const struct decoded *d, uint64_t address)
{
	const ZydisDecodedOperand *from = &d->operands[1];
	bool loads = d->info.mnemonic == ZYDIS_MNEMONIC_MOV &&
		     whole_register(&d->operands[0]) != HW_NO_REGISTER &&
		     from->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		     from->mem.base == ZYDIS_REGISTER_RIP;
	return loads ? address + d->info.length + from->mem.disp.value : 0;
}

uint64_t instruction_fixed_address(struct bytes code, uint64_t address)
{
	struct decoded d;
	if (!decode_instruction(code.data, code.size, &d))
		return 0;

	for (unsigned i = 0; i < d.info.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &d.operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.base == ZYDIS_REGISTER_RIP)
			return address + d.info.length + operand->mem.disp.value;
		if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		    d.info.mnemonic == ZYDIS_MNEMONIC_MOV)
			return operand->imm.value.u;
	}
	return 0;
}

bool instruction_copies_in_pieces(struct bytes code)
{
	struct decoded d;
	return decode_instruction(code.data, code.size, &d) &&
	       d.info.meta.category == ZYDIS_CATEGORY_STRINGOP &&
	       (d.info.mnemonic == ZYDIS_MNEMONIC_MOVSB ||
		d.info.mnemonic == ZYDIS_MNEMONIC_MOVSW || d.info.mnemonic == ZYDIS_MNEMONIC_MOVSD);
}

static void find_idioms(const struct decoded *d, struct instruction *out)
{
	if (d->info.operand_count_visible != 2)
		return;

	const ZydisDecodedOperand *to = &d->operands[0], *from = &d->operands[1];
	ZydisMnemonic name = d->info.mnemonic;
	bool with_zero = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && from->imm.value.u == 0;
	bool with_itself = enclosing_register(to) == enclosing_register(from);

	out->operand = operand_of(d);
	if (name == ZYDIS_MNEMONIC_MOV && whole_register(to) != HW_NO_REGISTER)
		out->copied = whole_register(from);
	if (name == ZYDIS_MNEMONIC_MOV && to->size == 32)
		out->half_copied = enclosing_register(from);
	if ((name == ZYDIS_MNEMONIC_MOV && with_zero) ||
	    (name == ZYDIS_MNEMONIC_XOR && with_itself))
		out->zeroed = to->size >= 32 ? enclosing_register(to) : HW_NO_REGISTER;
	if ((name == ZYDIS_MNEMONIC_CMP && with_zero) ||
	    (name == ZYDIS_MNEMONIC_TEST && with_itself))
		out->tested = whole_register(to);
}

struct instruction instruction_decode(struct bytes code, uint64_t address)
{
	struct instruction insn = {
		.flow = FLOW_UNKNOWN,
		.cost = PROBE_REFUSED,
		.taken_when = HW_ALWAYS,
		.not_taken_when = HW_ALWAYS,
		.copied = HW_NO_REGISTER,
		.half_copied = HW_NO_REGISTER,
		.zeroed = HW_NO_REGISTER,
		.tested = HW_NO_REGISTER,
	};
	struct decoded d;
	if (!decode_instruction(code.data, code.size, &d))
		return insn;

	insn.length = d.info.length;
	insn.flow = flow_of(&d);
	if (insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH || insn.flow == FLOW_CALL)
		find_target(&d, address, &insn);
	if (is_jcc(&d)) {
		insn.taken_when = d.info.opcode & 0x0f;
		insn.not_taken_when = HW_OPPOSITE(insn.taken_when);
	}
	insn.cost = cost_of(&d, &insn);
	insn.is_padding = d.info.mnemonic == ZYDIS_MNEMONIC_NOP ||
			  d.info.mnemonic == ZYDIS_MNEMONIC_INT3 ||
			  d.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64;

	insn.named = address_named(&d, address);
	insn.loaded_slot = slot_loaded(&d, address);
	find_writes(&d, &insn);
	find_idioms(&d, &insn);
	if (insn.written & REGISTER_BIT(RSP))
		insn.stack_growth = stack_growth_of(&d);
	return insn;
}

/* Looks for a 32-bit distance after the last opcode byte of a call, jmp or jcc. */
bool instructions_may_lead_to(struct bytes code, uint64_t address, const uint64_t *targets,
			      size_t target_count)
{
	int32_t distance;

	for (size_t end = sizeof(distance) + 1; end <= code.size; end++) {
		uint8_t opcode = code.data[end - sizeof(distance) - 1];
		if ((opcode & 0xfe) != 0xe8 && (opcode & 0xf0) != 0x80)
			continue;
		memcpy(&distance, code.data + end - sizeof(distance), sizeof(distance));
		for (size_t i = 0; i < target_count; i++) {
			if (targets[i] == address + end + distance)
				return true;
		}
	}
	return false;
}
