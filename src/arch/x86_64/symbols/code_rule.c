/* Derives a rule from a function's instructions: from what it undoes on its way to a return, or, if
 * it never returns, from what it has done since its start. */
#include <glib.h>

#include "base/collections.h"
#include "symbols/code_paths.h"
#include "symbols/frame_rule.h"

#define MAX_INSTRUCTIONS 10000 /* for each of the two */
#define MAX_FUNCTION_BYTES 8192
#define MAX_STARTS_TRIED 4
#define MAX_CALLER_DISTANCE (2 << 20)

#define CALL_DIRECT 0xe8
#define CALL_INDIRECT 0xff
#define LEA 0x8d
#define SYSCALL "\x0f\x05"

struct rule_search {
	uint64_t return_address;
	struct hw_rule rule;
};

/* `place` is where the caller's value is, with the same base as the CFA. */
static bool set_saved(struct hw_rule *rule, enum frame_register which, struct frame_value place,
		      struct frame_value cfa)
{
	int64_t offset = place.offset - cfa.offset;
	bool is_in_frame = place.is_known && place.base == cfa.base && offset < -8 &&
			   offset >= INT16_MIN && offset % 8 == 0;

	if (which == FRAME_BX) {
		rule->bx_words =
			is_in_frame && -offset / 8 <= HW_BX_MOST_WORDS ? -offset / 8 : HW_BX_LOST;
		return true;
	}
	rule->saved_bp = HW_BP_AT_CFA;
	rule->bp_offset = (int16_t)offset;
	return is_in_frame;
}

static bool set_cfa(struct hw_rule *rule, enum frame_register base, int64_t offset)
{
	*rule = (struct hw_rule){ base == FRAME_SP ? HW_RULE_SP : HW_RULE_BP,
				  .cfa_offset = (int32_t)offset };
	return base != FRAME_BX && offset >= 8 && offset <= INT32_MAX && offset % 8 == 0;
}

/* A path from the instruction of interest has reached a return. */
static bool rule_from_return(const struct code_path *path, struct hw_rule *rule)
{
	struct frame_value cfa = path->state.values[FRAME_SP];

	cfa.offset += 8;
	if (!cfa.is_known || cfa.is_loaded || !set_cfa(rule, cfa.base, cfa.offset) ||
	    (cfa.base == FRAME_SP && !code_path_is_aligned(path, cfa.offset)))
		return false;
	for (enum frame_register which = FRAME_BP; which < FRAME_REGISTERS; which++) {
		struct frame_value place = path->state.values[which];
		place.is_known &= place.is_loaded;
		if (!frame_state_is_unchanged(&path->state, which) &&
		    !set_saved(rule, which, place, cfa))
			return false;
	}
	return true;
}

/* A path from the function's start has reached the call of interest. */
static bool rule_from_start(const struct code_path *path, struct hw_rule *rule)
{
	const struct frame_state *state = &path->state;
	const struct frame_value cfa = { .is_known = true, .base = FRAME_SP, .offset = 8 };
	struct frame_value bp = state->values[FRAME_BP];
	bool keeps_bp = frame_value_is_from(bp, FRAME_SP) && bp.offset == -8;
	enum frame_register base = keeps_bp ? FRAME_BP : FRAME_SP;
	struct frame_value value = state->values[base];

	if (!frame_value_is_from(value, FRAME_SP) || !code_path_is_aligned(path, cfa.offset) ||
	    !set_cfa(rule, base, cfa.offset - value.offset) || rule->cfa_offset % 16)
		return false;
	for (enum frame_register which = FRAME_BP; which < FRAME_REGISTERS; which++) {
		struct frame_save save = state->saves[which];
		save.place.is_known &= frame_value_is_from(save.value, which) && !save.value.offset;
		if ((save.place.is_known || !frame_state_is_unchanged(state, which)) &&
		    !set_saved(rule, which, save.place, cfa))
			return false;
	}
	return true;
}

static bool visit_for_return(void *context, const struct code_path *path, enum path_step step,
			     uint64_t next G_GNUC_UNUSED)
{
	struct rule_search *search = context;
	return step == PATH_RETURNS && rule_from_return(path, &search->rule);
}

static bool visit_for_call(void *context, const struct code_path *path, enum path_step step,
			   uint64_t next)
{
	struct rule_search *search = context;
	return step == PATH_CALLS && next == search->return_address &&
	       rule_from_start(path, &search->rule);
}

/* The start of the call that ends there, or 0. Bytes that only look like one seldom have a target
 * in the file, or a pointer that is aligned. */
static uint64_t call_before(const struct elf_file *elf, uint64_t end)
{
	static const uint8_t lengths[] = { 5, 2, 6, 3, 4, 7 };

	for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
		struct bytes code = elf_file_bytes_at(elf, end - lengths[i]);
		struct decoded d;
		if (!code.size || (code.data[0] != CALL_DIRECT && code.data[0] != CALL_INDIRECT) ||
		    !decode_instruction(code.data, code.size, &d) ||
		    d.info.mnemonic != ZYDIS_MNEMONIC_CALL || d.info.length != lengths[i])
			continue;

		const ZydisDecodedOperand *target = &d.operands[0];
		if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			if (elf_file_loads(elf, end + target->imm.value.u))
				return end - lengths[i];
		} else if (target->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			return end - lengths[i];
		} else if (target->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			uint64_t base = target->mem.base == ZYDIS_REGISTER_RIP ? end : 0;
			if ((base + target->mem.disp.value) % 8 == 0)
				return end - lengths[i];
		}
	}
	return 0;
}

static bool follows_system_call(const struct elf_file *elf, uint64_t end)
{
	struct bytes code = elf_file_bytes_at(elf, end - strlen(SYSCALL));
	return code.size >= strlen(SYSCALL) && memcmp(code.data, SYSCALL, strlen(SYSCALL)) == 0;
}

/* Keeps the highest starts that are not past the call, in falling order. */
static void note_start(uint64_t *starts, uint64_t call, uint64_t start)
{
	if (call - start >= MAX_FUNCTION_BYTES)
		return;
	for (int i = 0; i < MAX_STARTS_TRIED && start != starts[i]; i++) {
		uint64_t lower = MIN(start, starts[i]);
		starts[i] = MAX(start, starts[i]);
		start = lower;
	}
}

/* A function has a symbol, or is called, or has its address taken. */
static void find_starts(const struct elf_file *elf, uint64_t call, uint64_t *starts)
{
	struct elf_function function;
	for (size_t cursor = 0; elf_file_next_function(elf, &cursor, &function);) {
		if (call - function.address < function.size && !strstr(function.name, ".cold")) {
			starts[0] = function.address;
			return;
		}
	}

	uint64_t offset = 0;
	elf_file_offset_of(elf, call, &offset);
	uint64_t before = MIN(offset, MAX_CALLER_DISTANCE);
	struct bytes code = bytes_from(elf->contents, offset - before);
	for (size_t at = 1; at + 5 <= MIN(code.size, before + MAX_CALLER_DISTANCE); at++) {
		int32_t distance = 0;
		if (code.data[at] != CALL_DIRECT &&
		    !(code.data[at - 1] == LEA && (code.data[at] & 0xc7) == 0x05))
			continue;
		bytes_copy(code, at + 1, &distance, sizeof(distance));
		note_start(starts, call, call - before + at + 5 + distance);
	}
}

struct hw_rule code_rule(const struct elf_file *elf, uint64_t address)
{
	/* A return address is looked up one byte early, and an interrupted one exactly. */
	struct rule_search search = { .return_address = address + 1 };
	uint64_t call = call_before(elf, address + 1);
	uint64_t start = call ?: address + follows_system_call(elf, address + 1);
	int budget = MAX_INSTRUCTIONS;

	if (code_paths_search(elf, start, &budget, visit_for_return, &search))
		return search.rule;

	uint64_t starts[MAX_STARTS_TRIED] = { 0 };
	if (call)
		find_starts(elf, call, starts);
	budget = MAX_INSTRUCTIONS;
	for (int i = 0; i < MAX_STARTS_TRIED && starts[i]; i++) {
		if (code_paths_search(elf, starts[i], &budget, visit_for_call, &search))
			return search.rule;
	}
	return (struct hw_rule){ .kind = HW_RULE_UNSUPPORTED };
}
