#include "allocators/values.h"

#include "machine/registers.h"

static uint32_t argument_bit(uint8_t argument)
{
	return argument ? REGISTER_BIT(argument_register(argument)) : 0;
}

struct register_values values_on_entry(const struct entry_point *point)
{
	struct register_values values = { 0 };
	values.holders[VALUE_SIZE] = argument_bit(point->size);
	values.holders[VALUE_COUNT] = argument_bit(point->count);
	values.holders[VALUE_POINTER] = argument_bit(point->pointer);
	values.holders[VALUE_HEAP] = argument_bit(point->heap);
	return values;
}

void values_apply(struct register_values *values, const struct instruction *insn)
{
	if (insn->changes_flags)
		values->pointer_tested = values_hold(values, VALUE_POINTER, insn->tested);

	for (enum value value = 0; value < VALUE_KINDS; value++) {
		if (values_hold(values, value, insn->copied))
			values->holders[value] |= insn->written;
		else
			values->holders[value] &= ~insn->written;
	}
	if (insn->zeroed != HW_NO_REGISTER)
		values->holders[VALUE_SETTLED] |= REGISTER_BIT(insn->zeroed);
}

bool values_merge(struct register_values *values, const struct register_values *other)
{
	bool changed = values->pointer_tested && !other->pointer_tested;
	values->pointer_tested &= other->pointer_tested;

	for (enum value value = 0; value < VALUE_KINDS; value++) {
		changed |= (values->holders[value] & ~other->holders[value]) != 0;
		values->holders[value] &= other->holders[value];
	}
	return changed;
}

bool values_hold(const struct register_values *values, enum value value, uint8_t number)
{
	return values->holders[value] & REGISTER_BIT(number);
}

uint8_t values_holder(const struct register_values *values, enum value value)
{
	return values->holders[value] ? __builtin_ctz(values->holders[value]) : HW_NO_REGISTER;
}

bool values_null_when(const struct register_values *values, const struct node *node, bool taken)
{
	uint8_t condition = taken ? node->insn.taken_when : node->insn.not_taken_when;
	return values->pointer_tested && condition == HW_IF_ZERO;
}
