/* heapwatch/encoding.h: how a probe's site names registers and the conditions of branches. */
#pragma once

/* Registers go by their number in instruction encodings: rax 0, rcx 1, rdx 2, rbx 3, rsp 4,
 * rbp 5, rsi 6, rdi 7, r8 to r15. */
#define HW_NO_REGISTER 16

/* Conditions go by the low four bits of the jcc opcode. */
#define HW_IF_OVERFLOW 0
#define HW_IF_ZERO 4
#define HW_IF_NEGATIVE 8
#define HW_ALWAYS 16

#define HW_OPPOSITE(condition) ((condition) ^ 1)
