#include "gate/relocate.h"

#include "allocators/instruction.h"
#include "machine/decoder.h"

/* The callee returns straight to the function, whose unwind tables know the place. */
static void emit_call(struct emitter *out, const struct instruction *call, uint64_t return_address)
{
	EMIT(out, 0x68); /* push $low */
	emit_32(out, return_address);
	EMIT(out, 0xc7, 0x44, 0x24, 0x04); /* movl $high, 4(%rsp) */
	emit_32(out, return_address >> 32);
	if (call->target)
		EMIT_TO(out, call->target, 0xe9); /* jmp */
	else
		EMIT_TO(out, call->target_slot, 0xff, 0x25); /* jmp *slot(%rip) */
}

static bool emit_copy(struct emitter *out, struct bytes code, uint64_t end)
{
	struct decoded decoded;
	if (!decode_instruction(code.data, code.size, &decoded))
		return false;
	const ZydisDecodedInstruction info = decoded.info;

	/* The kernel restarts a system call by stepping back over it. */
	if (info.meta.category == ZYDIS_CATEGORY_SYSCALL ||
	    info.meta.category == ZYDIS_CATEGORY_INTERRUPT || info.raw.imm[0].is_relative)
		return false;

	guint start = out->bytes->len;
	g_byte_array_append(out->bytes, code.data, info.length);
	if (!(info.attributes & ZYDIS_ATTRIB_IS_RELATIVE))
		return true;
	emit_fix(out, start + info.raw.disp.offset, out->bytes->len, end + info.raw.disp.value);
	return info.address_width == 64;
}

static bool emit_instruction(struct emitter *out, const struct instruction *insn, struct bytes code,
			     uint64_t end)
{
	if (insn->flow == FLOW_CALL) {
		emit_call(out, insn, end);
		return insn->target || insn->target_slot;
	}
	if (!insn->target)
		return insn->flow != FLOW_UNKNOWN && emit_copy(out, code, end);

	if (insn->flow == FLOW_BRANCH)
		EMIT_TO(out, insn->target, 0x0f, 0x80 | insn->taken_when);
	else
		EMIT_TO(out, insn->target, 0xe9);
	return true;
}

bool relocate(struct emitter *out, const struct redirect *redirect, uint64_t file_address,
	      unsigned first)
{
	struct {
		uint64_t target;
		guint end;
	} branches[REDIRECT_MAX_STEPS] = { 0 };
	struct instruction insn = { 0 };
	uint64_t end = 0;

	for (unsigned i = first; i < redirect->step_count; i++) {
		const struct redirect_step *step = &redirect->steps[i];
		struct bytes code = { step->bytes, step->length };
		uint64_t address = file_address + step->file_offset;

		/* A branch that skips steps stays in the copy, or it would meet the site. */
		for (unsigned k = first; k < i; k++) {
			if (branches[k].end && branches[k].target == address)
				emit_arrive(out, branches[k].end);
		}
		insn = instruction_decode(code, address);
		end = address + insn.length;
		if (insn.flow == FLOW_BRANCH && insn.taken_when == HW_ALWAYS)
			return false;
		if (step->is_taken && insn.flow == FLOW_JUMP)
			continue;
		if (step->is_taken) {
			insn.taken_when = insn.not_taken_when;
			insn.target = end;
		}
		if (!emit_instruction(out, &insn, code, end))
			return false;
		if (insn.flow == FLOW_BRANCH) {
			branches[i].target = insn.target;
			branches[i].end = out->bytes->len;
		}
	}
	if (insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH)
		EMIT_TO(out, end, 0xe9);
	return true;
}
