#include "symbols/frame_state.h"

static const struct frame_value unknown;

static struct frame_value first_value(enum frame_register which)
{
	return (struct frame_value){ .is_known = true, .base = which };
}

struct frame_state frame_state_first(void)
{
	return (struct frame_state){ .values = { first_value(FRAME_SP), first_value(FRAME_BP),
						 first_value(FRAME_BX) } };
}

bool frame_state_is_unchanged(const struct frame_state *state, enum frame_register which)
{
	return frame_value_is_from(state->values[which], which) && !state->values[which].offset;
}

/* FRAME_REGISTERS for any other, and for a part of one. */
static enum frame_register followed(ZydisRegister name)
{
	return name == ZYDIS_REGISTER_RSP   ? FRAME_SP
	       : name == ZYDIS_REGISTER_RBP ? FRAME_BP
	       : name == ZYDIS_REGISTER_RBX ? FRAME_BX
					    : FRAME_REGISTERS;
}

static enum frame_register register_in(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? followed(operand->reg.value)
							    : FRAME_REGISTERS;
}

static struct frame_value sum(const struct frame_state *state, enum frame_register which,
			      int64_t offset)
{
	if (which == FRAME_REGISTERS || (offset && state->values[which].is_loaded))
		return unknown;

	struct frame_value value = state->values[which];
	value.offset += offset;
	return value;
}

static struct frame_value address_in(const struct frame_state *state,
				     const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE)
		return unknown;
	return sum(state, followed(operand->mem.base), operand->mem.disp.value);
}

static void store(struct frame_state *state, enum frame_register which, struct frame_value place)
{
	if (which != FRAME_REGISTERS && !state->saves[which].place.is_known && !place.is_loaded)
		state->saves[which] = (struct frame_save){ place, state->values[which] };
}

static void load(struct frame_state *state, enum frame_register which, struct frame_value place)
{
	if (which == FRAME_REGISTERS)
		return;

	const struct frame_save *save = &state->saves[which];
	if (save->place.is_known && frame_value_is_from(place, save->place.base) &&
	    place.offset == save->place.offset) {
		state->values[which] = save->value;
	} else {
		state->values[which] = place.is_loaded ? unknown : place;
		state->values[which].is_loaded = true;
	}
}

static void forget_popped_saves(struct frame_state *state)
{
	struct frame_value sp = state->values[FRAME_SP];

	for (enum frame_register which = 0; which < FRAME_REGISTERS; which++) {
		struct frame_value *place = &state->saves[which].place;
		if (frame_value_is_from(sp, place->base) && place->offset < sp.offset)
			*place = unknown;
	}
}

static void pop(struct frame_state *state, enum frame_register which)
{
	struct frame_value place = state->values[FRAME_SP];
	state->values[FRAME_SP] = sum(state, FRAME_SP, 8);
	load(state, which, place);
}

/* False for an instruction whose result is not followed. */
static bool follow(struct frame_state *state, const struct decoded *d)
{
	const ZydisDecodedOperand *source = &d->operands[1];
	enum frame_register target = register_in(&d->operands[0]);
	ZydisMnemonic mnemonic = d->info.mnemonic;

	if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
		forget_popped_saves(state);
		state->values[FRAME_SP] = sum(state, FRAME_SP, -8);
		store(state, mnemonic == ZYDIS_MNEMONIC_PUSH ? target : FRAME_REGISTERS,
		      state->values[FRAME_SP]);
	} else if (mnemonic == ZYDIS_MNEMONIC_POP) {
		pop(state, target);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		state->values[FRAME_SP] = state->values[FRAME_BP];
		pop(state, FRAME_BP);
	} else if (target == FRAME_REGISTERS) {
		if (mnemonic == ZYDIS_MNEMONIC_MOV)
			store(state, register_in(source), address_in(state, &d->operands[0]));
		return false;
	} else if (mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		load(state, target, address_in(state, source));
	} else if (mnemonic == ZYDIS_MNEMONIC_MOV) {
		state->values[target] = sum(state, register_in(source), 0);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA) {
		state->values[target] = address_in(state, source);
	} else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
		   source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		int64_t amount = source->imm.value.s;
		state->values[target] =
			sum(state, target, mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount);
	} else {
		return false;
	}
	return true;
}

void frame_state_apply(struct frame_state *state, const struct decoded *instruction)
{
	if (instruction->info.mnemonic == ZYDIS_MNEMONIC_CALL ||
	    (instruction->info.operand_width == 64 && follow(state, instruction)))
		return;

	for (int i = 0; i < instruction->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		enum frame_register whole = followed(ZydisRegisterGetLargestEnclosing(
			ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
		if (whole != FRAME_REGISTERS)
			state->values[whole] = unknown;
	}
}
