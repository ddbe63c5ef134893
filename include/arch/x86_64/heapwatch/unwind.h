/* heapwatch/unwind.h: one step of an x86-64 stack walk.
 * BPF and user space both compile this, so they cannot disagree about a stack. */
#pragma once
#include "heapwatch/go.h"
#include "heapwatch/hash.h"
#include "heapwatch/java.h"
#include "heapwatch/rule.h"
#include "heapwatch/walk.h"

struct hw_regs {
	__u64 pc; /* inside the instruction of interest: a return address less one */
	__u64 sp;
	__u64 bp;
	/* Few frames need bx, so a step only notes where it was saved. */
	__u64 bx;
	__u64 bx_slot; /* if not 0, bx is the word there */
};

/* Where the kernel saves registers in a signal frame, from the restorer's sp. */
enum {
	HW_SIGNAL_BP = 120,
	HW_SIGNAL_BX = 128,
	HW_SIGNAL_SP = 160,
	HW_SIGNAL_PC = 168,
};

/* Code without CFI may use bp for anything. It is only believed if it points a little way up,
 * and so is bx. */
#define HW_MAX_BP_DISTANCE (1 << 20)

/* A function that a signal interrupted may have saved bp this far below its sp. */
#define HW_RED_ZONE_BYTES 128

#define HW_LOWEST_PC 4096
#define HW_HIGHEST_PC (1ULL << 56)

/* For a walk that will go on without the part of the stack that it has passed. */
HW_INLINE void hw_unwind_settle(struct hw_regs *regs, hw_read_fn *read, void *stack)
{
	if (regs->bx_slot)
		regs->bx = read(stack, regs->bx_slot);
	regs->bx_slot = 0;
}

/* A goroutine's stack moves as it grows. So the frame holds, at sp + bp_offset, how deep in that
 * stack it began, and then the goroutine. With no goroutine, the first is the sp itself. */
HW_INLINE __u64 hw_goroutine_cfa(const struct hw_regs *regs, struct hw_rule rule, hw_read_fn *read,
				 void *stack)
{
	__u64 sp = read(stack, regs->sp + rule.bp_offset);
	__u64 goroutine = read(stack, regs->sp + rule.bp_offset + 8);

	if (goroutine)
		sp = read(stack, goroutine + HW_GO_STACK_TOP) - sp;
	return sp + rule.cfa_offset;
}

/* 0 if the rule gives none. */
HW_INLINE __u64 hw_unusual_cfa(struct hw_regs *regs, struct hw_rule rule, hw_read_fn *read,
			       void *stack)
{
	if (rule.kind == HW_RULE_AT_BP)
		return read(stack, regs->bp + rule.cfa_offset);
	if (rule.kind == HW_RULE_AT_SP)
		return read(stack, regs->sp + rule.cfa_offset) + 8;
	if (rule.kind != HW_RULE_BX)
		return 0;
	hw_unwind_settle(regs, read, stack);
	return regs->bx - regs->sp < HW_MAX_BP_DISTANCE ? regs->bx + rule.cfa_offset : 0;
}

HW_INLINE enum hw_walk hw_walk_at(__u64 pc)
{
	return pc >= HW_LOWEST_PC && pc < HW_HIGHEST_PC ? HW_WALK_ON : HW_WALK_BROKEN;
}

/* What a stack records of the frame at `regs`. */
HW_INLINE __u64 hw_frame_word(const struct hw_regs *regs, struct hw_rule rule, hw_read_fn *read,
			      void *stack)
{
	if (rule.kind != HW_RULE_INTERPRETED)
		return regs->pc;

	__u64 bytecode = read(stack, regs->bp + HW_JAVA_BYTECODE);
	return hw_interpreted_word(read(stack, regs->bp + HW_JAVA_METHOD), bytecode);
}

/* Moves `regs` to the caller's frame. Reads go upwards, to suit a buffered reader. */
HW_INLINE enum hw_walk hw_unwind_step(struct hw_regs *regs, struct hw_rule rule, hw_read_fn *read,
				      void *stack)
{
	__u64 cfa;

	if (rule.kind == HW_RULE_SP) {
		cfa = regs->sp + rule.cfa_offset;
		/* Any other frame may have switched stacks, so only this one has to rise. */
		if (cfa <= regs->sp)
			return HW_WALK_BROKEN;
	} else if (rule.kind == HW_RULE_BP) {
		cfa = regs->bp + rule.cfa_offset;
	} else if (rule.kind == HW_RULE_OUTERMOST) {
		return HW_WALK_COMPLETE;
	} else if (rule.kind == HW_RULE_FRAME_POINTER && regs->bp - regs->sp < HW_MAX_BP_DISTANCE) {
		cfa = regs->bp + 16;
		rule.saved_bp = HW_BP_AT_BP;
		rule.bp_offset = 0;
		rule.bx_words = HW_BX_LOST;
	} else if (rule.kind == HW_RULE_SIGNAL) {
		__u64 frame = regs->sp;
		regs->bp = read(stack, frame + HW_SIGNAL_BP);
		regs->bx_slot = frame + HW_SIGNAL_BX;
		regs->sp = read(stack, frame + HW_SIGNAL_SP);
		regs->pc = read(stack, frame + HW_SIGNAL_PC);
		return regs->pc ? HW_WALK_ON : HW_WALK_BROKEN;
	} else if (rule.kind == HW_RULE_INTERPRETED && regs->bp - regs->sp < HW_MAX_BP_DISTANCE) {
		__u64 frame = regs->bp;
		regs->sp = read(stack, frame + HW_JAVA_CALLER_SP);
		regs->bp = read(stack, frame);
		regs->bx_slot = frame + 8;
		regs->pc = read(stack, frame + 8) - 1;
		return hw_walk_at(regs->pc);
	} else if (rule.kind == HW_RULE_GOROUTINE) {
		cfa = hw_goroutine_cfa(regs, rule, read, stack);
		rule.bp_offset = -16;
	} else {
		cfa = hw_unusual_cfa(regs, rule, read, stack);
		if (!cfa)
			return HW_WALK_BROKEN;
	}

	if (rule.bx_words != HW_BX_UNCHANGED)
		regs->bx_slot = cfa - 8ULL * rule.bx_words;
	if (rule.saved_bp != HW_BP_UNCHANGED)
		regs->bp = read(stack,
				(rule.saved_bp == HW_BP_AT_CFA ? cfa : regs->bp) + rule.bp_offset);
	regs->sp = cfa;
	regs->pc = read(stack, cfa - 8) - 1;
	return hw_walk_at(regs->pc);
}
