/* libdw can run these instructions too, but it allocates a slot for every register up to the
 * highest one named, so a few bytes of a target's file could cost gigabytes. A rule needs only
 * three columns, which fit on the stack. Offsets are kept unsigned so that bad ones just wrap. */
#include "symbols/frame_rule.h"

#include <dwarf.h>

#include "symbols/byte_reader.h"

#define MAX_REMEMBERED 16
#define INLINE_OPERAND_MASK 0x3f

enum dwarf_register {
	REGISTER_BP = 6,
	REGISTER_SP = 7,
	REGISTER_IP = 16
};

enum place_kind {
	PLACE_UNCHANGED,
	PLACE_UNDEFINED,
	PLACE_AT_CFA,
	PLACE_AT_EXPRESSION,
	PLACE_ELSEWHERE,
};

/* Where the caller's value of a register is. */
struct place {
	enum place_kind kind;
	uint64_t offset;
	struct bytes expression;
};

struct row {
	uint64_t cfa_register;
	uint64_t cfa_offset;
	struct bytes cfa_expression; /* if not empty, it replaces the two above */
	struct place bp;
	struct place return_address;
};

struct machine {
	const struct frame_entry *entry;
	struct byte_reader code;
	uint64_t location;
	struct row row;
	struct row initial;
	struct row remembered[MAX_REMEMBERED];
	size_t remembered_count;
	uint64_t saved_bytes;
};

static void set_place(struct machine *m, uint64_t number, struct place place)
{
	if (place.kind == PLACE_AT_CFA)
		m->saved_bytes = -place.offset > m->saved_bytes ? -place.offset : m->saved_bytes;
	else if (place.kind == PLACE_AT_EXPRESSION)
		m->saved_bytes = UINT64_MAX;

	if (number == REGISTER_BP)
		m->row.bp = place;
	else if (number == REGISTER_IP)
		m->row.return_address = place;
}

static struct place initial_place(const struct machine *m, uint64_t number)
{
	return number == REGISTER_BP ? m->initial.bp : m->initial.return_address;
}

static uint64_t read_factored(struct machine *m, bool is_signed)
{
	return read_leb128(&m->code, is_signed) * m->entry->data_alignment;
}

static struct bytes read_expression(struct machine *m)
{
	return read_bytes(&m->code, read_uleb(&m->code));
}

static struct place read_place(struct machine *m, uint8_t opcode, uint64_t number)
{
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return (struct place){
			.kind = PLACE_AT_CFA,
			.offset = read_factored(m, opcode == DW_CFA_offset_extended_sf),
		};
	case DW_CFA_restore_extended:
		return initial_place(m, number);
	case DW_CFA_undefined:
		return (struct place){ .kind = PLACE_UNDEFINED };
	case DW_CFA_same_value:
		return (struct place){ .kind = PLACE_UNCHANGED };
	case DW_CFA_expression:
		return (struct place){ .kind = PLACE_AT_EXPRESSION,
				       .expression = read_expression(m) };
	case DW_CFA_val_expression:
		read_expression(m);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_uleb(&m->code);
		break;
	default:
		m->code.failed = true;
	}
	return (struct place){ .kind = PLACE_ELSEWHERE };
}

static void read_cfa_register(struct machine *m)
{
	m->row.cfa_register = read_uleb(&m->code);
	m->row.cfa_expression = (struct bytes){ 0 };
}

static void remember_row(struct machine *m)
{
	if (m->remembered_count < MAX_REMEMBERED)
		m->remembered[m->remembered_count++] = m->row;
	else
		m->code.failed = true;
}

static void restore_row(struct machine *m)
{
	if (m->remembered_count > 0)
		m->row = m->remembered[--m->remembered_count];
	else
		m->code.failed = true;
}

static void run_extended(struct machine *m, uint8_t opcode)
{
	switch (opcode) {
	case DW_CFA_nop:
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		m->location += read_fixed(&m->code, 1U << (opcode - DW_CFA_advance_loc1)) *
			       m->entry->code_alignment;
		break;
	case DW_CFA_def_cfa:
		read_cfa_register(m);
		m->row.cfa_offset = read_uleb(&m->code);
		break;
	case DW_CFA_def_cfa_sf:
		read_cfa_register(m);
		m->row.cfa_offset = read_factored(m, true);
		break;
	case DW_CFA_def_cfa_register:
		read_cfa_register(m);
		break;
	case DW_CFA_def_cfa_offset:
		m->row.cfa_offset = read_uleb(&m->code);
		break;
	case DW_CFA_def_cfa_offset_sf:
		m->row.cfa_offset = read_factored(m, true);
		break;
	case DW_CFA_def_cfa_expression:
		m->row.cfa_expression = read_expression(m);
		break;
	case DW_CFA_remember_state:
		remember_row(m);
		break;
	case DW_CFA_restore_state:
		restore_row(m);
		break;
	case DW_CFA_GNU_args_size:
		read_uleb(&m->code);
		break;
	default: {
		uint64_t number = read_uleb(&m->code);
		set_place(m, number, read_place(m, opcode, number));
	}
	}
}

static bool run_until(struct machine *m, struct bytes instructions, uint64_t address)
{
	m->code = (struct byte_reader){ .rest = instructions };
	while (m->code.rest.size > 0 && !m->code.failed && m->location <= address) {
		uint8_t opcode = read_fixed(&m->code, 1);
		uint8_t operand = opcode & INLINE_OPERAND_MASK;

		switch (opcode & ~INLINE_OPERAND_MASK) {
		case DW_CFA_advance_loc:
			m->location += operand * m->entry->code_alignment;
			break;
		case DW_CFA_offset:
			set_place(m, operand, read_place(m, DW_CFA_offset_extended, operand));
			break;
		case DW_CFA_restore:
			set_place(m, operand, initial_place(m, operand));
			break;
		default:
			run_extended(m, opcode);
		}
	}
	return !m->code.failed;
}

static bool take_operation(struct byte_reader *reader, uint8_t operation)
{
	return read_fixed(reader, 1) == operation;
}

static bool is_finished(const struct byte_reader *reader)
{
	return !reader->failed && reader->rest.size == 0;
}

static bool match_bp_plus(struct bytes expression, bool dereferenced, int64_t *offset)
{
	struct byte_reader reader = { .rest = expression };
	if (!take_operation(&reader, DW_OP_breg0 + REGISTER_BP))
		return false;
	*offset = read_sleb(&reader);
	return (!dereferenced || take_operation(&reader, DW_OP_deref)) && is_finished(&reader);
}

/* A PLT slot is 16 bytes long and pushes a word partway through. The linker writes that as
 * sp + 8 + (((ip & 15) >= threshold) << 3). */
static bool match_plt(struct bytes expression, uint64_t address, int64_t *offset)
{
	static const uint8_t head[] = {
		DW_OP_breg0 + REGISTER_SP, 8, DW_OP_breg0 + REGISTER_IP, 0, DW_OP_lit15, DW_OP_and,
	};
	static const uint8_t tail[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };

	if (expression.size != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(expression.data, head, sizeof(head)) != 0 ||
	    memcmp(expression.data + sizeof(head) + 1, tail, sizeof(tail)) != 0)
		return false;

	uint8_t threshold = expression.data[sizeof(head)] - DW_OP_lit0;
	*offset = address % 16 >= threshold ? 16 : 8;
	return threshold < 16;
}

static bool translate_cfa(const struct row *row, uint64_t address, struct hw_rule *rule)
{
	int64_t offset = (int64_t)row->cfa_offset;
	bool plain = !row->cfa_expression.data;

	if (plain ? row->cfa_register == REGISTER_SP
		  : match_plt(row->cfa_expression, address, &offset))
		rule->kind = HW_RULE_SP;
	else if (plain && row->cfa_register == REGISTER_BP)
		rule->kind = HW_RULE_BP;
	else if (match_bp_plus(row->cfa_expression, true, &offset))
		rule->kind = HW_RULE_AT_BP;
	else
		return false;

	rule->cfa_offset = (int32_t)offset;
	return rule->cfa_offset == offset;
}

static bool translate_bp(const struct place *bp, struct hw_rule *rule)
{
	int64_t offset = (int64_t)bp->offset;

	if (bp->kind == PLACE_UNCHANGED || bp->kind == PLACE_UNDEFINED)
		rule->saved_bp = HW_BP_UNCHANGED;
	else if (bp->kind == PLACE_AT_CFA)
		rule->saved_bp = HW_BP_AT_CFA;
	else if (match_bp_plus(bp->expression, false, &offset))
		rule->saved_bp = HW_BP_AT_BP;
	else
		return false;

	rule->bp_offset = (int16_t)offset;
	return rule->bp_offset == offset;
}

static struct hw_rule translate(const struct row *row, uint64_t address)
{
	const struct place *return_address = &row->return_address;
	if (return_address->kind == PLACE_UNDEFINED)
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };

	struct hw_rule rule = { 0 };
	if (return_address->kind == PLACE_AT_CFA && (int64_t)return_address->offset == -8 &&
	    translate_cfa(row, address, &rule) && translate_bp(&row->bp, &rule))
		return rule;
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}

static bool run_entry(struct machine *m, uint64_t address)
{
	bool valid = run_until(m, m->entry->initial_instructions, address);
	m->initial = m->row;
	return valid && run_until(m, m->entry->instructions, address);
}

struct hw_rule frame_rule_at(const struct frame_entry *entry, uint64_t address)
{
	if (entry->is_signal_frame)
		return (struct hw_rule){ .kind = HW_RULE_SIGNAL };

	struct machine m = { .entry = entry, .location = entry->start };
	if (!run_entry(&m, address))
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
	return translate(&m.row, address);
}

uint64_t frame_saved_bytes(const struct frame_entry *entry, uint64_t address)
{
	struct machine m = { .entry = entry, .location = entry->start };
	return run_entry(&m, address) ? m.saved_bytes : UINT64_MAX;
}
