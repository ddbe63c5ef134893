/* heapwatch/rule.h: how to get from one x86-64 frame to its caller's.
 * "CFA" is the caller's stack pointer; the return address is the word below it. */
#pragma once
#include <linux/types.h>

enum hw_rule_kind {
	HW_RULE_MISSING,       /* not in the cache */
	HW_RULE_SP,	       /* CFA = sp + cfa_offset */
	HW_RULE_BP,	       /* CFA = bp + cfa_offset */
	HW_RULE_AT_BP,	       /* CFA = the word at bp + cfa_offset: a realigned stack */
	HW_RULE_AT_SP,	       /* CFA = 8 + the word at sp + cfa_offset: the same, in assembly */
	HW_RULE_BX,	       /* CFA = bx + cfa_offset */
	HW_RULE_GOROUTINE,     /* Go has called C on another stack; see hw_goroutine_cfa */
	HW_RULE_SIGNAL,	       /* the kernel's signal frame is at sp */
	HW_RULE_FRAME_POINTER, /* no CFI here: follow bp if it looks like a frame pointer */
	HW_RULE_INTERPRETED,   /* the JVM's interpreter; see heapwatch/java.h */
	HW_RULE_OUTERMOST,     /* the thread starts here */
	HW_RULE_UNSUPPORTED,   /* CFI that needs more than sp, bp and bx */
};

enum hw_saved_bp {
	HW_BP_UNCHANGED,
	HW_BP_AT_CFA, /* the word at CFA + bp_offset */
	HW_BP_AT_BP,  /* the word at bp + bp_offset */
};

/* The caller's bx is `bx_words` below the CFA. One that is lost is said to be where the return
 * address is, which never passes for a place on the stack. */
#define HW_BX_UNCHANGED 0
#define HW_BX_LOST 1
#define HW_BX_MOST_WORDS 63

struct hw_rule {
	__u8 kind;	   /* enum hw_rule_kind */
	__u8 saved_bp : 2; /* enum hw_saved_bp */
	__u8 bx_words : 6;
	__s16 bp_offset;
	__s32 cfa_offset;
};
_Static_assert(sizeof(struct hw_rule) == 8, "a rule is stored as one word");
