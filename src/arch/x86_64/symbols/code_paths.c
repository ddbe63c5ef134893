#include "symbols/code_paths.h"

#include <glib.h>

#include "base/collections.h"

#define MAX_CALLEE_INSTRUCTIONS 400
#define MAX_RET_BYTES 2 /* with a prefix */

enum callee {
	CALLEE_IS_LEAF, /* it returns, and a compiler that sees it need not align the stack for it
			 */
	CALLEE_MAY_RETURN,
	CALLEE_NEVER_RETURNS,
};

struct path_search {
	const struct elf_file *elf;
	int *budget;
	path_visitor *visit;
	void *context;
	bool judges_callees;
	GHashTable *seen;
	GArray *ready, *doubtful; /* of struct code_path */
};

static bool run_search(struct path_search search, uint64_t start);

static enum path_step step_of(const struct decoded *d)
{
	const ZydisDecodedOperand *target = &d->operands[0];

	switch (d->info.mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return PATH_CALLS;
	case ZYDIS_MNEMONIC_RET:
		return d->info.operand_count_visible ? PATH_JUMPS_AWAY : PATH_RETURNS;
	case ZYDIS_MNEMONIC_JMP:
		if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return PATH_GOES_ON;
		return target->type == ZYDIS_OPERAND_TYPE_MEMORY &&
				       target->mem.base == ZYDIS_REGISTER_RIP
			       ? PATH_RETURNS
			       : PATH_JUMPS_AWAY;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return PATH_STOPS;
	default:
		return PATH_GOES_ON;
	}
}

/* 0 unless it is a direct call, jump or branch. */
static uint64_t target_of(const struct decoded *d, uint64_t next)
{
	const ZydisDecodedOperand *target = &d->operands[0];
	return target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && target->imm.is_relative
		       ? next + target->imm.value.u
		       : 0;
}

struct callee_facts {
	bool may_return;
	bool is_leaf;
};

static bool visit_callee(void *context, const struct code_path *path, enum path_step step,
			 uint64_t next)
{
	struct callee_facts *facts = context;
	bool leaves = step == PATH_JUMPS_AWAY ||
		      (step == PATH_RETURNS && next - path->address > MAX_RET_BYTES);

	facts->is_leaf &= step != PATH_CALLS && !leaves;
	/* Any other return is that of the code after a call that does not return. */
	facts->may_return |= step == PATH_JUMPS_AWAY ||
			     (step == PATH_RETURNS &&
			      (frame_state_is_unchanged(&path->state, FRAME_SP) ||
			       !frame_value_is_from(path->state.values[FRAME_SP], FRAME_SP)));
	return facts->may_return && !facts->is_leaf;
}

static enum callee judge_callee(const struct path_search *caller, uint64_t address)
{
	if (!address || !caller->judges_callees)
		return CALLEE_MAY_RETURN;

	struct callee_facts facts = { .is_leaf = true };
	int budget = MAX_CALLEE_INSTRUCTIONS;
	run_search((struct path_search){ caller->elf, &budget, visit_callee, .context = &facts },
		   address);
	*caller->budget -= MAX_CALLEE_INSTRUCTIONS - budget;
	if (!facts.may_return)
		return budget > 0 ? CALLEE_NEVER_RETURNS : CALLEE_MAY_RETURN;
	return facts.is_leaf ? CALLEE_IS_LEAF : CALLEE_MAY_RETURN;
}

static void pass_call(struct path_search *search, struct code_path path, uint64_t callee)
{
	enum callee verdict = judge_callee(search, callee);
	struct frame_value sp = path.state.values[FRAME_SP];

	if (verdict == CALLEE_MAY_RETURN && frame_value_is_from(sp, FRAME_SP))
		path.call_phases |= 1 << ((uint64_t)sp.offset / 8 % 2);
	if (verdict != CALLEE_NEVER_RETURNS)
		g_array_append_val(verdict == CALLEE_IS_LEAF ? search->ready : search->doubtful,
				   path);
}

/* Runs one instruction. True ends the search. */
static bool advance_path(struct path_search *search, struct code_path path)
{
	struct bytes code = elf_file_bytes_at(search->elf, path.address);
	struct decoded d;

	if (!g_hash_table_add(search->seen, GSIZE_TO_POINTER(path.address)) ||
	    !decode_instruction(code.data, code.size, &d))
		return false;
	--*search->budget;

	enum path_step step = step_of(&d);
	uint64_t next = path.address + d.info.length;
	uint64_t target = target_of(&d, next);
	if (search->visit(search->context, &path, step, next))
		return true;

	frame_state_apply(&path.state, &d);
	path.address = next;
	if (step == PATH_CALLS)
		pass_call(search, path, target);
	if (step != PATH_GOES_ON)
		return false;

	struct code_path taken = path;
	taken.address = target;
	if (target)
		g_array_append_val(search->ready, taken);
	if (d.info.mnemonic != ZYDIS_MNEMONIC_JMP)
		g_array_append_val(search->ready, path);
	return false;
}

static bool run_search(struct path_search search, uint64_t start)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) ready = ARRAY_OF(struct code_path);
	g_autoptr(GArray) doubtful = ARRAY_OF(struct code_path);
	struct code_path path = { start, .state = frame_state_first() };

	search.seen = seen;
	search.ready = ready;
	search.doubtful = doubtful;
	for (guint taken = 0; *search.budget > 0;) {
		if (advance_path(&search, path))
			return true;
		if (ready->len) {
			path = g_array_index(ready, struct code_path, ready->len - 1);
			g_array_set_size(ready, ready->len - 1);
		} else if (taken < doubtful->len) {
			path = g_array_index(doubtful, struct code_path, taken++);
		} else {
			break;
		}
	}
	return false;
}

bool code_paths_search(const struct elf_file *elf, uint64_t start, int *budget, path_visitor *visit,
		       void *context)
{
	return run_search(
		(struct path_search){ elf, budget, visit, context, .judges_callees = true }, start);
}

bool code_path_is_aligned(const struct code_path *path, int64_t cfa_offset)
{
	return !(path->call_phases & ~(1U << ((uint64_t)cfa_offset / 8 % 2)));
}
