#include "allocators/prologue.h"

#include <stdlib.h>
#include <string.h>

#include "machine/registers.h"

#define CALLEE_SAVED                                                                               \
	(REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) |           \
	 REGISTER_BIT(R14) | REGISTER_BIT(R15))
#define ARGUMENTS                                                                                  \
	(REGISTER_BIT(RDI) | REGISTER_BIT(RSI) | REGISTER_BIT(RDX) | REGISTER_BIT(RCX) |           \
	 REGISTER_BIT(R8) | REGISTER_BIT(R9))
#define EVERYTHING (2 * FLAGS_BIT - 1)

#define LOOKAHEAD_STEPS 96
#define MAX_FRAME_BYTES (1 << 20)

static struct effects effects_of(const struct redirect_source *source, const struct node *node)
{
	return effects_decode(elf_file_bytes_at(source->elf, node->address));
}

bool prologue_add(struct prologue *prologue, const struct node *node, bool is_optional)
{
	if (!node->insn.length || prologue->count == REDIRECT_MAX_STEPS ||
	    !flow_graph_spend(prologue->source->graph))
		return false;
	prologue->steps[prologue->count++] =
		(struct prologue_step){ node, effects_of(prologue->source, node), is_optional };
	return true;
}

/* The registers that hold, before `step`, what `holders` did at the entry. */
static uint32_t follow_copies(const struct prologue *prologue, unsigned step, uint32_t holders,
			      uint32_t constant)
{
	for (unsigned i = 0; i < step; i++) {
		const struct instruction *insn = &prologue->steps[i].node->insn;
		bool copies = !prologue->steps[i].is_optional && insn->copied != HW_NO_REGISTER &&
			      holders & REGISTER_BIT(insn->copied);
		holders = (copies ? holders | insn->written : holders & ~insn->written) | constant;
	}
	return holders;
}

static uint32_t holders_of(const struct prologue *prologue, unsigned step, unsigned argument)
{
	return follow_copies(prologue, step, REGISTER_BIT(argument_register(argument)), 0);
}

static uint32_t frame_registers(const struct prologue *prologue, unsigned step)
{
	return follow_copies(prologue, step, REGISTER_BIT(RSP), REGISTER_BIT(RSP));
}

bool prologue_may_pass(const struct prologue *prologue)
{
	const struct prologue_step *last = prologue_last(prologue);
	const struct instruction *insn = &last->node->insn;
	uint32_t in_frame = frame_registers(prologue, prologue->count - 1);

	if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH)
		return insn->target && (insn->flow == FLOW_JUMP || insn->taken_when != HW_ALWAYS);
	return insn->flow == FLOW_NEXT && last->effects.is_plain && insn->stack_growth >= 0 &&
	       insn->stack_growth <= (last->is_optional ? 0 : MAX_FRAME_BYTES) &&
	       (last->effects.stored_at == HW_NO_REGISTER ||
		in_frame & REGISTER_BIT(last->effects.stored_at));
}

int prologue_flags_step(const struct prologue *prologue)
{
	int step = (int)prologue->count - 2;
	while (step >= 0 && !prologue->steps[step].node->insn.changes_flags)
		step--;
	for (unsigned i = MAX(step, 0); i + 1 < prologue->count; i++) {
		if (prologue->steps[i].is_optional && !prologue->steps[i + 1].is_optional)
			return -1;
	}
	return step;
}

bool prologue_has_tested(const struct prologue *prologue, unsigned argument)
{
	int test = prologue_flags_step(prologue);
	if (test < 0)
		return false;
	uint8_t tested = prologue->steps[test].node->insn.tested;
	if (tested != HW_NO_REGISTER)
		return holders_of(prologue, test, argument) & REGISTER_BIT(tested);

	/* Code that is not optimised stores its arguments in a row, and then tests them there. */
	const struct effects *word = &prologue->steps[test].effects;
	for (int i = test - 1; i >= 0; i--) {
		const struct prologue_step *step = &prologue->steps[i];
		if (step->is_optional || step->effects.stored == HW_NO_REGISTER ||
		    step->effects.stored_at != word->tested_at)
			break;
		if (step->effects.offset == word->offset)
			return holders_of(prologue, i, argument) &
			       REGISTER_BIT(step->effects.stored);
	}
	return false;
}

/* Those of `open` whose values may matter from the node on. A compiler that sees both sides of a
 * call may keep a value in any register across it, though not in the flags. */
static uint32_t find_live(const struct redirect_source *source, const struct node *node,
			  uint32_t open, unsigned *steps_left)
{
	uint32_t live = 0;

	for (; node && open && *steps_left; node = node->next ?: node->target) {
		enum flow flow = node->insn.flow;
		if (flow == FLOW_CALL || flow == FLOW_RETURN || flow == FLOW_TRAP)
			return live | (open & ~FLAGS_BIT);
		if (flow == FLOW_UNKNOWN)
			break;

		struct effects effects = effects_of(source, node);
		--*steps_left;
		live |= open & effects.read;
		open &= ~(effects.read | effects.replaced);
		if (flow == FLOW_BRANCH) {
			live |= find_live(source, node->target, open, steps_left);
			open &= ~live;
		}
	}
	return live | open;
}

static uint32_t live_at(const struct prologue *prologue, const struct node *node)
{
	return find_live(prologue->source, node, EVERYTHING, &(unsigned){ LOOKAHEAD_STEPS });
}

/* The registers whose values at the entry a second run of the steps would use. */
static uint32_t find_inputs(const struct prologue *prologue)
{
	const struct entry_point *point = prologue->entry->point;
	const uint8_t counted[] = { point->size, point->count, point->pointer, point->heap };
	uint32_t inputs = CALLEE_SAVED, open = ARGUMENTS, replaced = 0;
	bool has_loaded = false;

	for (size_t i = 0; i < G_N_ELEMENTS(counted); i++)
		inputs |= counted[i] ? holders_of(prologue, 0, counted[i]) : 0;
	for (unsigned i = 0; i < prologue->count; i++) {
		const struct prologue_step *step = &prologue->steps[i];
		/* Memory may have changed by then, so that a branch goes the other way. */
		if (has_loaded && step->node->insn.flow == FLOW_BRANCH)
			inputs |= open & live_at(prologue, step->node);
		/* What an optional step replaces is either intact or replaced again. */
		if (i + 1 == prologue->count)
			inputs |= open & ~replaced & live_at(prologue, step->node);
		replaced |= step->effects.replaced;
		inputs |= open & step->effects.read;
		open &= step->is_optional ? open : ~step->effects.replaced;
		bool reads_frame =
			step->effects.read && !(step->effects.read & ~frame_registers(prologue, i));
		has_loaded |= step->effects.loads && !reads_frame;
	}
	return inputs;
}

static bool is_overwritten(const struct prologue *prologue, unsigned store)
{
	const struct effects *word = &prologue->steps[store].effects;

	for (unsigned i = store + 1; i + 1 < prologue->count; i++) {
		const struct prologue_step *later = &prologue->steps[i];
		if (later->node->insn.written &
			    (REGISTER_BIT(word->stored_at) | REGISTER_BIT(RSP)) ||
		    (later->effects.stored_at != HW_NO_REGISTER &&
		     (later->effects.stored_at != word->stored_at ||
		      llabs((int64_t)later->effects.offset - word->offset) < WORD_BYTES)))
			return true;
	}
	return false;
}

/* How to recover a register in `lost` just after a step, from registers that are not lost. */
static bool find_inverse(const struct prologue *prologue, unsigned step, uint32_t lost,
			 struct redirect_undo *out)
{
	const struct instruction *insn = &prologue->steps[step].node->insn;
	const struct effects *effects = &prologue->steps[step].effects;
	bool is_intact = insn->written && !((lost | REGISTER_BIT(RSP)) & insn->written);
	uint8_t written = is_intact ? __builtin_ctz(insn->written) : HW_NO_REGISTER;

	if (prologue->steps[step].is_optional)
		return false;
	if (effects->added && is_intact) {
		*out = (struct redirect_undo){ UNDO_SUM, written, written, -effects->added };
		return true;
	}
	if (effects->pushed != HW_NO_REGISTER)
		*out = (struct redirect_undo){ UNDO_POP, effects->pushed, RSP, 0 };
	else if (insn->copied != HW_NO_REGISTER && is_intact)
		*out = (struct redirect_undo){ UNDO_SUM, insn->copied, written, 0 };
	else if (effects->stored != HW_NO_REGISTER && !(lost & REGISTER_BIT(effects->stored_at)) &&
		 !is_overwritten(prologue, step))
		*out = (struct redirect_undo){ UNDO_LOAD, effects->stored, effects->stored_at,
					       effects->offset };
	else
		return false;
	return lost & REGISTER_BIT(out->to);
}

/* calloc(a, b) is calloc(1, a * b) once it has found no overflow, and musl's keeps only the product
 * until its first call. If the step makes that, returns the registers that held a or b. */
static uint32_t find_factors(const struct prologue *prologue, unsigned step)
{
	const struct entry_point *point = prologue->entry->point;
	const struct prologue_step *product = &prologue->steps[step];
	bool is_checked = false;

	if (point->call != HW_CALL_ALLOC || !point->count || product->is_optional ||
	    product->effects.factor == HW_NO_REGISTER)
		return 0;
	for (unsigned i = 0; i < step; i++) {
		const struct node *node = prologue->steps[i].node;
		is_checked |= node->insn.taken_when == HW_IF_OVERFLOW &&
			      prologue->steps[i + 1].node == node->next;
	}
	uint32_t sizes = holders_of(prologue, step, point->size);
	uint32_t counts = holders_of(prologue, step, point->count);
	return is_checked && product->effects.read & sizes && product->effects.read & counts
		       ? sizes | counts
		       : 0;
}

static void free_stack(int32_t *bytes, struct redirect *out)
{
	if (*bytes)
		out->undo[out->undo_count++] = (struct redirect_undo){ UNDO_SUM, RSP, RSP, *bytes };
	*bytes = 0;
}

/* Runs the steps backwards, given that the registers in `lost` have been overwritten. */
static bool plan_undo(const struct prologue *prologue, uint32_t inputs, uint32_t lost,
		      struct redirect *out)
{
	int32_t stack_bytes = 0;
	out->undo_count = 0;

	for (unsigned i = prologue->count - 1; i-- > 0;) {
		const struct instruction *insn = &prologue->steps[i].node->insn;
		struct redirect_undo undo;
		bool restores = find_inverse(prologue, i, lost, &undo);
		uint32_t factors = lost & insn->written ? 0 : find_factors(prologue, i);

		if (factors & lost) {
			uint8_t factor = prologue->steps[i].effects.factor;
			out->undo[out->undo_count++] =
				(struct redirect_undo){ UNDO_ONE, factor, HW_NO_REGISTER, 0 };
			lost = (lost | factors) & ~(insn->written | REGISTER_BIT(factor));
			continue;
		}
		lost |= insn->written & ~REGISTER_BIT(RSP);
		if (!restores) {
			stack_bytes += insn->stack_growth;
			continue;
		}
		if (undo.from == RSP)
			free_stack(&stack_bytes, out);
		out->undo[out->undo_count++] = undo;
		lost &= ~REGISTER_BIT(undo.to);
	}
	free_stack(&stack_bytes, out);
	return !(inputs & lost);
}

static bool find_arguments(const struct prologue *prologue, unsigned step, struct redirect *out)
{
	const uint8_t arguments[] = { out->size, out->count,
				      out->call == HW_CALL_ALLOC_INTO ? 0 : out->pointer };
	uint8_t *const places[] = { &out->size_in, &out->count_in, &out->pointer_in };

	for (size_t i = 0; i < G_N_ELEMENTS(arguments); i++) {
		uint32_t holders = arguments[i] ? holders_of(prologue, step, arguments[i]) : 0;
		if (arguments[i] && !holders)
			return false;
		*places[i] = holders ? __builtin_ctz(holders) : HW_NO_REGISTER;
	}
	return true;
}

/* The latest step at which the fast path can run without undoing any. */
static unsigned choose_resume(const struct prologue *prologue, struct redirect *out)
{
	unsigned step = prologue->count - 1;

	/* A function that nests is marked as running at its entry, and the fast path's pushes could
	 * overwrite what a step has stored. */
	for (unsigned i = 0; i < step; i++) {
		if (out->nests || !redirect_has_fast_path(out) ||
		    prologue->steps[i].effects.stored_at != HW_NO_REGISTER)
			return 0;
	}
	if (step && live_at(prologue, prologue->steps[step].node) & FLAGS_BIT)
		step = prologue_flags_step(prologue) == (int)step - 1 &&
				       prologue->steps[step - 1].effects.compares
			       ? step - 1
			       : 0;
	return find_arguments(prologue, step, out) ? step : 0;
}

static uint32_t unused_at(const struct prologue *prologue, unsigned step)
{
	enum hw_call call = prologue->entry->point->call;
	uint32_t unused = call == HW_CALL_FREE ? 0 : REGISTER_BIT(RAX);

	/* Such allocators may reach a system call, so no caller counts on rax or r11. */
	if (prologue->source->needs_tls && call != HW_CALL_RESIZE_IN_PLACE)
		unused = REGISTER_BIT(RAX) | REGISTER_BIT(R11);
	for (unsigned i = 0; i < step; i++)
		unused &= ~prologue->steps[i].node->insn.written;
	return unused | ~live_at(prologue, prologue->steps[step].node);
}

static void choose_scratch(const struct prologue *prologue, uint32_t inputs, struct redirect *out)
{
	static const uint8_t candidates[] = { RAX, R11, R10, RCX, RDX, RSI, R8, R9, RDI };
	uint32_t unused = unused_at(prologue, out->resume), lost = 0;
	size_t count = 0;

	for (int saves = 0; saves <= 1; saves++) {
		for (size_t i = 0; i < sizeof(candidates) && count < sizeof(out->scratch); i++) {
			uint8_t one = candidates[i];
			uint32_t bit = REGISTER_BIT(one);
			if (one == out->size_in || one == out->count_in || one == out->pointer_in ||
			    lost & bit)
				continue;
			if (!saves && !(unused & bit &&
					(out->resume ? plan_undo(prologue, inputs, lost | bit, out)
						     : !(inputs & bit))))
				continue;
			lost |= saves ? 0 : bit;
			out->must_save[count] = saves;
			out->scratch[count++] = one;
		}
	}
	plan_undo(prologue, inputs, out->resume ? lost : 0, out);
}

bool prologue_describe(const struct prologue *prologue, struct redirect *out)
{
	const struct elf_file *elf = prologue->source->elf;
	uint32_t inputs = find_inputs(prologue);
	if (!plan_undo(prologue, inputs, 0, out))
		return false;

	out->step_count = prologue->count;
	for (unsigned i = 0; i < prologue->count; i++) {
		const struct node *node = prologue->steps[i].node;
		struct redirect_step *step = &out->steps[i];
		if (!elf_file_offset_of(elf, node->address, &step->file_offset))
			return false;
		step->length = node->insn.length;
		step->is_taken =
			i + 1 < prologue->count && prologue->steps[i + 1].node != node->next;
		memcpy(step->bytes, elf_file_bytes_at(elf, node->address).data, step->length);
	}
	out->resume = choose_resume(prologue, out);
	find_arguments(prologue, out->resume, out);
	choose_scratch(prologue, inputs, out);
	return true;
}
