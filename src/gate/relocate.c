#include "gate/relocate.h"

#include <Zydis/Zydis.h>

#include "allocators/machine.h"
#include "gate/image.h"

/* The callee returns straight to the function, whose unwind tables know the place. */
static void emit_call(struct emitter *out, uint64_t target, uint64_t return_address)
{
	EMIT(out, 0x68); /* push $low */
	emit_32(out, return_address);
	EMIT(out, 0xc7, 0x44, 0x24, 0x04); /* movl $high, 4(%rsp) */
	emit_32(out, return_address >> 32);
	EMIT(out, 0xe9); /* jmp */
	emit_distance(out, target);
}

static bool emit_copy(struct emitter *out, struct bytes code, uint64_t end)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction info;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(
		    ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &info)))
		return false;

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

static bool emit_moved(struct emitter *out, const struct instruction *insn, struct bytes code,
		       uint64_t end)
{
	if (insn->flow == FLOW_UNKNOWN || (insn->flow == FLOW_CALL && !insn->target) ||
	    (insn->flow == FLOW_BRANCH && insn->taken_when == HW_ALWAYS))
		return false;
	if (!insn->target)
		return emit_copy(out, code, end);

	if (insn->flow == FLOW_CALL) {
		emit_call(out, insn->target, end);
		return true;
	}
	if (insn->flow == FLOW_BRANCH)
		EMIT(out, 0x0f, 0x80 | insn->taken_when);
	else
		EMIT(out, 0xe9);
	emit_distance(out, insn->target);
	return true;
}

bool relocate(struct emitter *out, const struct redirect *redirect, uint64_t address, GArray *moved)
{
	struct instruction insn = { 0 };

	for (size_t at = 0; at < redirect->moved_bytes; at += insn.length) {
		struct bytes code = { redirect->bytes + at, redirect->moved_bytes - at };
		struct moved_instruction one = { address + at, emit_address(out) };
		insn = machine_decode(code, one.from);
		if (!emit_moved(out, &insn, code, one.from + insn.length))
			return false;
		if (at > redirect->kept_bytes)
			g_array_append_val(moved, one);
	}
	if (insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH) {
		EMIT(out, 0xe9);
		emit_distance(out, address + redirect->moved_bytes);
	}
	return redirect->moved_bytes > 0;
}
