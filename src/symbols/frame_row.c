/* libdw can run these instructions too, but it allocates a slot for every register up to the
 * highest one named, and again for each remembered row, so a few bytes of a target's file could
 * cost gigabytes. A rule needs only four columns, which fit on the stack. */
#include "symbols/frame_row.h"

#include <dwarf.h>

#include "machine/abi.h"
#include "symbols/byte_reader.h"

#define MAX_REMEMBERED 16
#define INLINE_OPERAND_MASK 0x3f

struct cfi_state {
	const struct frame_entry *entry;
	struct byte_reader code;
	uint64_t location;
	struct frame_row row;
	struct frame_row initial;
	struct frame_row remembered[MAX_REMEMBERED];
	size_t remembered_count;
	uint64_t saved_bytes;
};

static void set_saved(struct cfi_state *state, uint64_t number, struct saved_register saved)
{
	if (saved.kind == SAVED_AT_CFA)
		state->saved_bytes = MAX(state->saved_bytes, -saved.offset);
	else if (saved.kind == SAVED_AT_EXPRESSION)
		state->saved_bytes = UINT64_MAX;

	if (number == DWARF_BASE_POINTER)
		state->row.base_pointer = saved;
	if (number == DWARF_FRAME_POINTER)
		state->row.frame_pointer = saved;
	else if (number == DWARF_RETURN_ADDRESS)
		state->row.return_address = saved;
	else
		state->row.has_other_registers = true;
}

static struct saved_register initial_saved(const struct cfi_state *state, uint64_t number)
{
	if (number == DWARF_BASE_POINTER)
		return state->initial.base_pointer;
	return number == DWARF_FRAME_POINTER ? state->initial.frame_pointer
					     : state->initial.return_address;
}

static uint64_t read_factored(struct cfi_state *state, bool is_signed)
{
	return read_leb128(&state->code, is_signed) * state->entry->data_alignment;
}

static struct bytes read_expression(struct cfi_state *state)
{
	return read_bytes(&state->code, read_uleb(&state->code));
}

static struct saved_register read_saved(struct cfi_state *state, uint8_t opcode, uint64_t number)
{
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return (struct saved_register){
			.kind = SAVED_AT_CFA,
			.offset = read_factored(state, opcode == DW_CFA_offset_extended_sf),
		};
	case DW_CFA_restore_extended:
		return initial_saved(state, number);
	case DW_CFA_undefined:
		return (struct saved_register){ .kind = SAVED_UNDEFINED };
	case DW_CFA_same_value:
		return (struct saved_register){ .kind = SAVED_UNCHANGED };
	case DW_CFA_expression:
		return (struct saved_register){ .kind = SAVED_AT_EXPRESSION,
						.expression = read_expression(state) };
	case DW_CFA_val_expression:
		read_expression(state);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_uleb(&state->code);
		break;
	default:
		state->code.failed = true;
	}
	return (struct saved_register){ .kind = SAVED_ELSEWHERE };
}

static void read_cfa_register(struct cfi_state *state)
{
	state->row.cfa_register = read_uleb(&state->code);
	state->row.cfa_expression = (struct bytes){ 0 };
}

static void run_extended(struct cfi_state *state, uint8_t opcode)
{
	switch (opcode) {
	case DW_CFA_nop:
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		state->location += read_fixed(&state->code, 1U << (opcode - DW_CFA_advance_loc1)) *
				   state->entry->code_alignment;
		break;
	case DW_CFA_def_cfa:
		read_cfa_register(state);
		state->row.cfa_offset = read_uleb(&state->code);
		break;
	case DW_CFA_def_cfa_sf:
		read_cfa_register(state);
		state->row.cfa_offset = read_factored(state, true);
		break;
	case DW_CFA_def_cfa_register:
		read_cfa_register(state);
		break;
	case DW_CFA_def_cfa_offset:
		state->row.cfa_offset = read_uleb(&state->code);
		break;
	case DW_CFA_def_cfa_offset_sf:
		state->row.cfa_offset = read_factored(state, true);
		break;
	case DW_CFA_def_cfa_expression:
		state->row.cfa_expression = read_expression(state);
		break;
	case DW_CFA_remember_state:
		state->code.failed |= state->remembered_count == MAX_REMEMBERED;
		if (!state->code.failed)
			state->remembered[state->remembered_count++] = state->row;
		break;
	case DW_CFA_restore_state:
		state->code.failed |= state->remembered_count == 0;
		if (!state->code.failed)
			state->row = state->remembered[--state->remembered_count];
		break;
	case DW_CFA_GNU_args_size:
		read_uleb(&state->code);
		break;
	default: {
		uint64_t number = read_uleb(&state->code);
		set_saved(state, number, read_saved(state, opcode, number));
	}
	}
}

static bool run_until(struct cfi_state *state, struct bytes instructions, uint64_t address)
{
	state->code = (struct byte_reader){ .rest = instructions };
	while (state->code.rest.size > 0 && !state->code.failed && state->location <= address) {
		uint8_t opcode = read_fixed(&state->code, 1);
		uint8_t operand = opcode & INLINE_OPERAND_MASK;

		switch (opcode & ~INLINE_OPERAND_MASK) {
		case DW_CFA_advance_loc:
			state->location += operand * state->entry->code_alignment;
			break;
		case DW_CFA_offset:
			set_saved(state, operand,
				  read_saved(state, DW_CFA_offset_extended, operand));
			break;
		case DW_CFA_restore:
			set_saved(state, operand, initial_saved(state, operand));
			break;
		default:
			run_extended(state, opcode);
		}
	}
	return !state->code.failed;
}

static bool run_entry(struct cfi_state *state, uint64_t address)
{
	bool valid = run_until(state, state->entry->initial_instructions, address);
	state->initial = state->row;
	return valid && run_until(state, state->entry->instructions, address);
}

bool frame_row_at(const struct frame_entry *entry, uint64_t address, struct frame_row *out)
{
	struct cfi_state state = { .entry = entry, .location = entry->start };
	if (!run_entry(&state, address))
		return false;

	*out = state.row;
	out->end = state.location > address ? state.location : entry->start + entry->size;
	return true;
}

uint64_t frame_saved_bytes(const struct frame_entry *entry, uint64_t address)
{
	struct cfi_state state = { .entry = entry, .location = entry->start };
	return run_entry(&state, address) ? state.saved_bytes : UINT64_MAX;
}
