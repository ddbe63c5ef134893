#include "symbols/frame_rule.h"

#include <dwarf.h>

#include "machine/abi.h"
#include "symbols/byte_reader.h"

static bool match_bp_plus(struct bytes expression, bool dereferenced, int64_t *offset)
{
	struct byte_reader reader = { .rest = expression };
	if (read_fixed(&reader, 1) != DW_OP_breg0 + DWARF_FRAME_POINTER)
		return false;
	*offset = (int64_t)read_leb128(&reader, true);
	if (dereferenced && read_fixed(&reader, 1) != DW_OP_deref)
		return false;
	return !reader.failed && reader.rest.size == 0;
}

/* OpenSSL's assembly keeps the sp that it began with in its realigned frame. */
static bool match_kept_sp(struct bytes expression, int64_t *offset)
{
	static const uint8_t tail[] = { DW_OP_deref, DW_OP_plus_uconst, 8 };
	struct byte_reader reader = { .rest = expression };

	if (read_fixed(&reader, 1) != DW_OP_breg0 + DWARF_STACK_POINTER)
		return false;
	*offset = (int64_t)read_leb128(&reader, true);
	return reader.rest.size == sizeof(tail) && !memcmp(reader.rest.data, tail, sizeof(tail));
}

/* A PLT slot is 16 bytes long and pushes a word partway through. The linker writes that as
 * sp + 8 + (((ip & 15) >= threshold) << 3). */
static bool match_plt(struct bytes expression, uint64_t address, int64_t *offset)
{
	static const uint8_t head[] = {
		DW_OP_breg0 + DWARF_STACK_POINTER,
		8,
		DW_OP_breg0 + DWARF_RETURN_ADDRESS,
		0,
		DW_OP_lit15,
		DW_OP_and,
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

static bool translate_cfa(const struct frame_row *row, uint64_t address, struct hw_rule *rule)
{
	int64_t offset = (int64_t)row->cfa_offset;
	bool plain = !row->cfa_expression.data;

	if (plain ? row->cfa_register == DWARF_STACK_POINTER
		  : match_plt(row->cfa_expression, address, &offset))
		rule->kind = HW_RULE_SP;
	else if (plain && row->cfa_register == DWARF_FRAME_POINTER)
		rule->kind = HW_RULE_BP;
	else if (plain && row->cfa_register == DWARF_BASE_POINTER)
		rule->kind = HW_RULE_BX;
	else if (match_bp_plus(row->cfa_expression, true, &offset))
		rule->kind = HW_RULE_AT_BP;
	else if (match_kept_sp(row->cfa_expression, &offset))
		rule->kind = HW_RULE_AT_SP;
	else
		return false;

	rule->cfa_offset = (int32_t)offset;
	return rule->cfa_offset == offset;
}

static bool translate_bp(const struct saved_register *bp, struct hw_rule *rule)
{
	int64_t offset = (int64_t)bp->offset;

	if (bp->kind == SAVED_UNCHANGED || bp->kind == SAVED_UNDEFINED)
		rule->saved_bp = HW_BP_UNCHANGED;
	else if (bp->kind == SAVED_AT_CFA)
		rule->saved_bp = HW_BP_AT_CFA;
	else if (match_bp_plus(bp->expression, false, &offset))
		rule->saved_bp = HW_BP_AT_BP;
	else
		return false;

	rule->bp_offset = (int16_t)offset;
	return rule->bp_offset == offset;
}

static uint8_t translate_bx(const struct frame_row *row)
{
	const struct saved_register *bx = &row->base_pointer;
	uint64_t words = -bx->offset / 8;

	if (bx->kind == SAVED_AT_CFA && bx->offset % 8 == 0 && words && words <= HW_BX_MOST_WORDS)
		return words;
	/* A frame that is based on it has changed it, whatever its entry says. */
	bool is_base = !row->cfa_expression.data && row->cfa_register == DWARF_BASE_POINTER;
	return bx->kind == SAVED_UNCHANGED && !is_base ? HW_BX_UNCHANGED : HW_BX_LOST;
}

struct hw_rule frame_rule_at(const struct frame_entry *entry, uint64_t address)
{
	struct frame_row row;
	struct hw_rule rule = { 0 };

	if (entry->is_signal_frame)
		return (struct hw_rule){ .kind = HW_RULE_SIGNAL };
	if (!frame_row_at(entry, address, &row))
		return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
	if (row.return_address.kind == SAVED_UNDEFINED)
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };
	rule.bx_words = translate_bx(&row);
	if (row.return_address.kind == SAVED_AT_CFA && (int64_t)row.return_address.offset == -8 &&
	    translate_cfa(&row, address, &rule) && translate_bp(&row.frame_pointer, &rule))
		return rule;
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}
