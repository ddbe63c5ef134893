/* heapwatch/java.h: the frames of the HotSpot JVM on x86-64. */
#pragma once
#include "heapwatch/hash.h"
#include "heapwatch/rule.h"

/* In a frame of the interpreter, from bp. */
enum {
	HW_JAVA_BYTECODE = -64,
	HW_JAVA_METHOD = -24,
	HW_JAVA_CALLER_SP = -8, /* the callee moves sp to make room for its variables */
};

/* The interpreter's pc says nothing of the program. So a walk records this bit, the method's
 * address in words, and the low 16 bits of the bytecode's address, which tell all of a method's. */
#define HW_INTERPRETED (1ULL << 62)
#define HW_JAVA_METHOD_MASK ((1ULL << 44) - 1)

HW_INLINE __u64 hw_interpreted_word(__u64 method, __u64 bytecode)
{
	return HW_INTERPRETED | (method / 8 & HW_JAVA_METHOD_MASK) << 16 | (bytecode & 0xffff);
}

HW_INLINE int hw_is_interpreted(__u64 word)
{
	return word >> 60 == HW_INTERPRETED >> 60;
}

HW_INLINE __u64 hw_interpreted_method(__u64 word)
{
	return (word >> 16 & HW_JAVA_METHOD_MASK) * 8;
}

/* Compiled code always saves bp, though it may use it for anything. */
HW_INLINE struct hw_rule hw_compiled_java_rule(__u32 frame_bytes)
{
	return (struct hw_rule){ .kind = HW_RULE_SP,
				 .saved_bp = HW_BP_AT_CFA,
				 .bx_words = HW_BX_LOST,
				 .bp_offset = -16,
				 .cfa_offset = (__s32)frame_bytes };
}
