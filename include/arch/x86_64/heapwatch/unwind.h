/* heapwatch/unwind.h: one step of an x86-64 stack walk.
 * BPF and user space both compile this, so they cannot disagree about a stack. */
#pragma once
#include "heapwatch/hash.h"
#include "heapwatch/rule.h"
#include "heapwatch/walk.h"

struct hw_regs {
	__u64 pc; /* inside the instruction of interest: a return address less one */
	__u64 sp;
	__u64 bp;
};

/* Where the kernel saves registers in a signal frame, from the restorer's sp. */
enum {
	HW_SIGNAL_BP = 120,
	HW_SIGNAL_SP = 160,
	HW_SIGNAL_PC = 168,
};

/* Code without CFI may use bp for anything. It is only believed if it points a little way up. */
#define HW_MAX_BP_DISTANCE (1 << 20)

/* A function that a signal interrupted may have saved bp this far below its sp. */
#define HW_RED_ZONE_BYTES 128

#define HW_LOWEST_PC 4096
#define HW_HIGHEST_PC (1ULL << 56)

/* Moves `regs` to the caller's frame. Reads go upwards, to suit a buffered reader. */
HW_INLINE enum hw_walk hw_unwind_step(struct hw_regs *regs, struct hw_rule rule, hw_read_fn *read,
				      void *stack)
{
	__u64 cfa;

	if (rule.kind == HW_RULE_SP) {
		cfa = regs->sp + rule.cfa_offset;
	} else if (rule.kind == HW_RULE_BP) {
		cfa = regs->bp + rule.cfa_offset;
	} else if (rule.kind == HW_RULE_AT_BP) {
		cfa = read(stack, regs->bp + rule.cfa_offset);
	} else if (rule.kind == HW_RULE_FRAME_POINTER && regs->bp - regs->sp < HW_MAX_BP_DISTANCE) {
		cfa = regs->bp + 16;
		rule.saved_bp = HW_BP_AT_BP;
		rule.bp_offset = 0;
	} else if (rule.kind == HW_RULE_SIGNAL) {
		__u64 frame = regs->sp;
		regs->bp = read(stack, frame + HW_SIGNAL_BP);
		regs->sp = read(stack, frame + HW_SIGNAL_SP);
		regs->pc = read(stack, frame + HW_SIGNAL_PC);
		return regs->pc ? HW_WALK_ON : HW_WALK_BROKEN;
	} else {
		return rule.kind == HW_RULE_OUTERMOST ? HW_WALK_COMPLETE : HW_WALK_BROKEN;
	}

	/* A frame based on bp may have switched stacks, so only one based on sp has to rise. */
	if (rule.kind == HW_RULE_SP && cfa <= regs->sp)
		return HW_WALK_BROKEN;
	if (rule.saved_bp != HW_BP_UNCHANGED)
		regs->bp = read(stack,
				(rule.saved_bp == HW_BP_AT_CFA ? cfa : regs->bp) + rule.bp_offset);
	regs->sp = cfa;
	regs->pc = read(stack, cfa - 8) - 1;
	return regs->pc >= HW_LOWEST_PC && regs->pc < HW_HIGHEST_PC ? HW_WALK_ON : HW_WALK_BROKEN;
}
